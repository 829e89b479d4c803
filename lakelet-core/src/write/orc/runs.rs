//! ORC's first run-length encodings. A run is a count from 0 up, and literals a count from -1 down.

const SHORTEST_RUN: usize = 3;
const LONGEST_RUN: usize = 130;
const MOST_LITERALS: usize = 128;

pub(super) fn bytes(values: &[u8]) -> Vec<u8> {
    encode(
        values,
        |a, b| (a == b).then_some(0),
        false,
        |value, out| out.push(value),
    )
}

/// The first is the highest bit of its byte.
pub(super) fn booleans(values: impl Iterator<Item = bool>) -> Vec<u8> {
    let mut packed = Vec::new();
    for (place, value) in values.enumerate() {
        if place % 8 == 0 {
            packed.push(0);
        }
        packed[place / 8] |= u8::from(value) << (7 - place % 8);
    }
    bytes(&packed)
}

pub(super) fn signed(values: &[i64]) -> Vec<u8> {
    encode(values, step_between, true, |value, out| {
        zigzag(value.into(), out)
    })
}

pub(super) fn unsigned(values: &[i64]) -> Vec<u8> {
    encode(values, step_between, true, |value, out| {
        varint(value.cast_unsigned().into(), out)
    })
}

pub(super) fn zigzag(value: i128, out: &mut Vec<u8>) {
    varint((value << 1 ^ value >> 127).cast_unsigned(), out);
}

fn varint(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn step_between(from: i64, to: i64) -> Option<i8> {
    to.checked_sub(from)?.try_into().ok()
}

fn encode<T: Copy>(
    mut values: &[T],
    step_between: impl Fn(T, T) -> Option<i8>,
    stores_steps: bool,
    write: impl Fn(T, &mut Vec<u8>),
) -> Vec<u8> {
    let run_at = |values: &[T]| {
        let step = step_between(*values.first()?, *values.get(1)?)?;
        let pairs = values.windows(2).take(LONGEST_RUN - 1);
        let length = 1 + pairs
            .take_while(|pair| step_between(pair[0], pair[1]) == Some(step))
            .count();
        (length >= SHORTEST_RUN).then_some((length, step))
    };
    let mut out = Vec::new();
    while !values.is_empty() {
        if let Some((length, step)) = run_at(values) {
            out.push((length - SHORTEST_RUN) as u8);
            out.extend(stores_steps.then_some(step.cast_unsigned()));
            write(values[0], &mut out);
            values = &values[length..];
            continue;
        }
        let most = values.len().min(MOST_LITERALS);
        let length = (1..most)
            .find(|at| run_at(&values[*at..]).is_some())
            .unwrap_or(most);
        out.push((length as u8).wrapping_neg());
        values[..length]
            .iter()
            .for_each(|value| write(*value, &mut out));
        values = &values[length..];
    }
    out
}
