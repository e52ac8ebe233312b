/* What goes wrong in a run. */
#pragma once

void faults_begin(void);
/* Strikes if it is time, and puts everything right once at `sim.faults_end_at`. */
void faults_act(void);
