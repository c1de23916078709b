//! Analyses real programs on the simulated NPU, recorded by the real recorder.
