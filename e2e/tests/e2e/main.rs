//! End-to-end tests on real control planes. They are one binary, so that they link once and share clusters.

mod absence;
mod amend;
mod chaos;
mod components;
mod delivery;
mod drift;
mod files;
mod fleet_yaml;
mod health;
mod helm;
mod hooks;
mod joining;
mod link;
mod overrides;
mod policy;
mod pruning;
mod restarts;
mod rights;
mod scene;
mod sharing;
mod standalone;
mod store;
mod testbed;
mod watches;
