#!/bin/bash
# Two processes, whose addresses and real clocks differ, must play a range of seeds alike.
set -euo pipefail
first=$("$1" 1 20)
second=$("$1" 1 20)
diff <(echo "$first") <(echo "$second")
