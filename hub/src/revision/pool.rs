//! Where renders and fetches run. Each may be a program of its own, so there are only a few at once.

use crate::slots::Slots;

pub struct Pool(pub Slots);

impl Pool {
    pub fn new(size: usize) -> Self {
        Self(Slots::new(size))
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.0.free.clone().acquire_owned().await;
        let (sender, receiver) = tokio::sync::oneshot::channel();
        // Not one of the runtime's threads, which a stopping hub would wait for.
        std::thread::spawn(move || {
            let _permit = permit;
            let _ = sender.send(work());
        });
        receiver.await.expect("a job does not panic")
    }
}
