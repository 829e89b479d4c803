//! The messages of ORC's metadata.
//!
//! Writers in C++ copy a string's bytes into its statistics, and Protobuf refuses those that are not
//! UTF-8. A message with such bytes is read without the statistics of strings.

use orc_rust::proto::{Footer, Metadata, RowIndex, StripeFooter};
use prost::DecodeError;
use prost::encoding::{WireType, decode_key, decode_varint};

/// The key of a field that statistics do not have, and which is therefore passed over.
const UNKNOWN_KEY: u8 = (15 << 3) | WireType::LengthDelimited as u8;

pub(super) trait Message: prost::Message + Default {
    /// The numbers of the fields that lead to the statistics of strings.
    const TO_STRING_STATISTICS: &[u32];

    fn of_bytes(mut bytes: Vec<u8>) -> Result<Self, DecodeError> {
        Self::decode(bytes.as_slice()).or_else(|error| {
            hide(&mut bytes, Self::TO_STRING_STATISTICS).ok_or(error)?;
            Self::decode(bytes.as_slice())
        })
    }
}

impl Message for Footer {
    const TO_STRING_STATISTICS: &[u32] = &[7, 4];
}

impl Message for Metadata {
    const TO_STRING_STATISTICS: &[u32] = &[1, 1, 4];
}

impl Message for RowIndex {
    const TO_STRING_STATISTICS: &[u32] = &[1, 2, 4];
}

impl Message for StripeFooter {
    const TO_STRING_STATISTICS: &[u32] = &[];
}

/// Renumbers the fields at the end of a path. `None` if the message is damaged.
fn hide(mut message: &mut [u8], path: &[u32]) -> Option<()> {
    let (wanted, further) = path.split_first()?;
    while !message.is_empty() {
        let mut rest = &*message;
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut rest).map(|_| 0).ok()?,
            WireType::LengthDelimited => usize::try_from(decode_varint(&mut rest).ok()?).ok()?,
            // None of these messages has another.
            _ => return None,
        };
        let start = message.len() - rest.len();
        let (field, after) = message.split_at_mut_checked(start.checked_add(length)?)?;
        if number == *wanted && wire_type == WireType::LengthDelimited {
            match further {
                [] => field[0] = UNKNOWN_KEY,
                _ => hide(&mut field[start..], further)?,
            }
        }
        message = after;
    }
    Some(())
}
