//! Where renders and fetches run. Each may be a program of its own, so there are only a few at once.

use std::sync::Arc;

use tokio::sync::Semaphore;

pub struct Pool(Arc<Semaphore>);

impl Default for Pool {
    fn default() -> Self {
        // Some of a render's time goes to waiting for a repository or an agent.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self::new(cores + 2)
    }
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self(Arc::new(Semaphore::new(size)))
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.0.clone().acquire_owned().await;
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // Not one of the runtime's threads, which a stopping hub would wait for.
        std::thread::spawn(move || {
            let _permit = permit;
            let _ = sender.send(work());
        });
        receiver.await.expect("a job does not panic")
    }
}
