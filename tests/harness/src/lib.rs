//! Throwaway servers and processes for tests and benchmarks.
