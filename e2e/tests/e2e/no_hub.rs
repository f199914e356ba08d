//! What commands say while no hub runs.
