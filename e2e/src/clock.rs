//! A wall clock that a test can set, for the programs that are started with it.

use std::{fs, path::PathBuf};

use crate::{in_checkout, scratch_dir};

pub struct Clock {
    file: PathBuf,
    variables: [String; 4],
}

impl Clock {
    /// This many seconds ahead.
    pub fn new(offset: i64) -> Self {
        let file = scratch_dir("clock").join("offset");
        let variables = [
            format!("LD_PRELOAD={}", in_checkout(".tools/lib/faketime/libfaketimeMT.so.1")),
            format!("FAKETIME_TIMESTAMP_FILE={}", file.display()),
            "FAKETIME_NO_CACHE=1".into(),
            "DONT_FAKE_MONOTONIC=1".into(),
        ];
        let clock = Self { file, variables };
        clock.set(offset);
        clock
    }

    pub fn set(&self, offset: i64) {
        let draft = self.file.with_extension("new");
        fs::write(&draft, format!("{offset:+}")).and_then(|()| fs::rename(draft, &self.file)).expect("set the clock");
    }

    /// For the flags of a hub or an agent.
    pub fn variables(&self) -> [&str; 4] {
        self.variables.each_ref().map(String::as_str)
    }
}
