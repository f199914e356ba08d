//! Bytes that nobody can guess, and names that nothing else has.

pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Sixteen hexadecimal digits that nothing else has.
pub fn unique() -> String {
    hex::encode(bytes::<8>())
}
