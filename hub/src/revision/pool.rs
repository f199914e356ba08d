//! Where renders and fetches run. Each may be a program of its own, so there are only a few at once.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::Semaphore;

/// A semaphore whose size can be changed.
pub struct Slots {
    pub free: Arc<Semaphore>,
    size: AtomicUsize,
}

impl Slots {
    pub fn new(size: usize) -> Self {
        Self { free: Semaphore::new(size).into(), size: size.into() }
    }

    /// Slots that are in use go as they come free.
    pub fn resize(&self, size: usize) {
        let earlier = self.size.swap(size, Ordering::Relaxed);
        self.free.add_permits(size.saturating_sub(earlier));
        let excess = self.free.clone().acquire_many_owned(earlier.saturating_sub(size) as u32);
        tokio::spawn(async { excess.await.map(|permits| permits.forget()) });
    }
}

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
