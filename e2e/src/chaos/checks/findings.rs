//! The checks that have failed. A run goes on after one, so that it shows all that is wrong.

use std::collections::BTreeSet;

#[derive(Default)]
pub struct Findings(BTreeSet<String>);

impl Findings {
    /// Prints a finding when it is first made, among the steps that led to it.
    pub fn add(&mut self, finding: String) {
        if !self.0.contains(&finding) {
            eprintln!("FOUND: {finding}");
            self.0.insert(finding);
        }
    }

    pub fn assert_none(&self) {
        let all: Vec<_> = self.0.iter().map(String::as_str).collect();
        assert!(all.is_empty(), "the run has found:\n{}", all.join("\n"));
    }
}
