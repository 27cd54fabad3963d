import sys

from foreplan.cli import main

sys.exit(main())
