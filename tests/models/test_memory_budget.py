import subprocess
import sys

import pytest

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))
import nextrow
from nextrow.models.contract import easy_examples
try:
    learner = getattr(nextrow, sys.argv[1])(width=30000)
    learner.fit(nextrow.Training(easy_examples(100, "classification", 0)))
except nextrow.SettingsError as error:
    print(error)
# The kernel's own count of the peak would include the parent's.
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("name", ["ResidualMLP", "PlainMLP"])
def test_a_net_that_cannot_fit_is_refused_before_it_takes_the_memory(name):
    done = subprocess.run([sys.executable, "-c", CAPPED, name], capture_output=True, timeout=120)
    message, peak_kilobytes = done.stdout.decode().splitlines()
    assert "GB of memory, where there are 6.4; lower its width" in message
    assert int(peak_kilobytes) < 1.5e6
