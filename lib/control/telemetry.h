/* The counters for dpdk-telemetry.py (docs/monitoring.md). */
#pragma once

/* Main thread, once. The path must last as long as the process. */
void telemetry_offer(const char *control_path);
