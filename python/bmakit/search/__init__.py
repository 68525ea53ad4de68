"""Ways to explore the model space."""

from bmakit.search._adaptive import Adaptive
from bmakit.search._bas import BAS
from bmakit.search._base import Search
from bmakit.search._enumerate import Enumerate
from bmakit.search._gibbs import GVS, SSVS, KuoMallick
from bmakit.search._mc3 import MC3

__all__ = ["BAS", "GVS", "MC3", "SSVS", "Adaptive", "Enumerate", "KuoMallick", "Search"]
