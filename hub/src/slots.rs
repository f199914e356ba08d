//! A semaphore whose size can be changed, as the settings do.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::Semaphore;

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
