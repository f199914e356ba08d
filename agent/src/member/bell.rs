//! How anything tells a Work that one of its objects needs another look.

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering},
};

use tokio::{sync::Notify, time::Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ring {
    /// The live object has changed, perhaps only in its status.
    Seen = 1,
    /// Something else has changed, or a wait is over.
    Forced = 2,
}

/// Rings do not queue up: the louder one stands until the Work answers it.
#[derive(Clone)]
pub struct Bell {
    rung: Arc<AtomicU8>,
    work: Arc<Notify>,
}

impl Bell {
    /// A bell that has rung, since something new always needs a first look.
    pub fn new(work: &Arc<Notify>) -> Self {
        Self { rung: Arc::new(AtomicU8::new(Ring::Forced as u8)), work: work.clone() }
    }

    pub fn ring(&self, ring: Ring) {
        self.mark(ring);
        self.work.notify_one();
    }

    /// Rings without waking the Work, for when it is awake.
    pub fn mark(&self, ring: Ring) {
        self.rung.fetch_max(ring as u8, Ordering::AcqRel);
    }

    /// Takes the ring, if there is one. A time that is `due` counts as a forced one.
    pub fn answer(&self, due: &mut Option<Instant>) -> Option<Ring> {
        let rung = self.rung.swap(0, Ordering::AcqRel);
        if due.take_if(|due| *due <= Instant::now()).is_some() || rung == Ring::Forced as u8 {
            Some(Ring::Forced)
        } else {
            (rung == Ring::Seen as u8).then_some(Ring::Seen)
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.rung, &other.rung)
    }
}
