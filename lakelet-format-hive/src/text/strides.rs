//! Finds a byte among 64 at once.

use wide::u8x16;

pub(super) const STRIDE: usize = 64;

/// A bit for each byte of the stride.
#[inline]
pub(super) fn positions(stride: &[u8; STRIDE], byte: u8) -> u64 {
    let lanes = stride.as_chunks::<16>().0;
    let wanted = u8x16::splat(byte);
    let lane = |number: usize| {
        let found = u8x16::new(lanes[number]).cmp_eq(wanted).move_mask();
        u64::from(found as u16) << (16 * number)
    };
    lane(0) | lane(1) | lane(2) | lane(3)
}
