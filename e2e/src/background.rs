//! A runtime that outlives the tests.
//!
//! Each `#[tokio::test]` has a runtime of its own, which ends with the test and stands still while the test blocks.
//! What tests share, or what must keep moving meanwhile, runs here.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("testbed").enable_all().build();
    runtime.expect("start the test bed's runtime")
});

/// A background task that ends when dropped.
pub(crate) struct Task(AbortHandle);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
