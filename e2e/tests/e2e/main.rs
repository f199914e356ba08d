//! End-to-end tests on real control planes. They are one binary, so that they link once and share clusters.

mod testbed;
