import sys

from bmakit._cli import main

sys.exit(main())
