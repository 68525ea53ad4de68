"""Sums over all 2^41 growth models under g = 41², to a proven bound. It takes minutes."""

import argparse
import time

import bmakit
from bmakit import model_priors, priors, search

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tolerance", type=float, default=1e-6, help="0 disables pruning")
    growth = bmakit.datasets.growth()
    start, cpu_start = time.perf_counter(), time.process_time()
    post = bmakit.fit(
        growth.drop(columns="y"),
        growth["y"],
        prior=priors.G(41**2),
        model_prior=model_priors.Uniform(),
        search=search.Enumerate(max_hours=4, tolerance=parser.parse_args().tolerance),
    )
    print(post.summary().drop(columns="pip_se").to_string(float_format="{:.7g}".format))
    print(post.top_models(3).to_string())
    print(f"Mean size {post.mean_size:.6f}; omitted mass at most {post.omitted_mass:.2g}")
    print(
        f"{time.perf_counter() - start:.0f} s, and {time.process_time() - cpu_start:.0f} s of CPU"
    )
