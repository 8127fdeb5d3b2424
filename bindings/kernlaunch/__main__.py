import sys

from kernlaunch._cli import main

sys.exit(main())
