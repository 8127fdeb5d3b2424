"""Launch a PTX kernel with nothing installed but kernlaunch."""

from array import array
from pathlib import Path

import kernlaunch

x = kernlaunch.Buffer(array("f", [1, 2, 3, 4]))
y = kernlaunch.Buffer(array("f", [10, 10, 10, 10]))

module = kernlaunch.load(Path(__file__).with_name("saxpy.ptx"))
module["saxpy"][1, 32](4, 2.0, x, y)

print(array("f", y.read()).tolist())  # On a GPU: [12.0, 14.0, 16.0, 18.0]
