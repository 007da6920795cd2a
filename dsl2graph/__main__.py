import sys

from dsl2graph.cli import main

sys.exit(main())
