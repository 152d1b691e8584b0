//! `svc call`: from words to a call and back, by the signature that the service gives for the method.

use crate::failure::{Context, Failure, Name, Outcome};
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::supervision::{self, Value};
use tessera_sdk::system::{ServiceStatus, unpadded};
use tessera_sdk::{Error, Label, MAX_BYTES};

/// A method, as its service describes it.
struct Method {
    endpoint: u8,
    number: u8,
    interface: Label,
    /// As in `add(amount: u64) -> u64`.
    signature: Text,
}

impl Method {
    /// Its name, its parameters and its result.
    fn parts(&self) -> (&str, &str, &str) {
        let (name, rest) = self.signature().split_once('(').unwrap_or_default();
        let (parameters, result) = rest.rsplit_once(") -> ").unwrap_or_default();
        (name, parameters, result)
    }

    fn signature(&self) -> &str {
        str::from_utf8(&self.signature.0).unwrap_or_default()
    }

    /// Whether it goes by this name, alone or as in `Counter.add`.
    fn is_called(&self, name: &[u8]) -> bool {
        let bare = name.strip_prefix(self.interface.as_str().as_bytes()).and_then(|rest| rest.strip_prefix(b"."));
        bare.unwrap_or(name) == self.parts().0.as_bytes()
    }
}

fn room() -> Outcome<Vec<u8>> {
    let mut room = Vec::new();
    room.try_resize_with(MAX_BYTES, || 0)?;
    Ok(room)
}

fn methods(service: &ServiceStatus) -> Outcome<Vec<Method>> {
    let (mut methods, mut room) = (Vec::new(), room()?);
    let action = format_args!("cannot call {}", unpadded(&service.name));
    for endpoint in (0..u64::BITS as u8).filter(|endpoint| service.endpoints >> endpoint & 1 != 0) {
        let interface = Label::new(supervision::describe(endpoint, None, &mut room).context(action)?)?;
        for number in 0..u8::MAX {
            let mut signature = Text::default();
            write!(signature, "{}", supervision::describe(endpoint, Some(number), &mut room).context(action)?)?;
            if signature.0.is_empty() {
                break;
            }
            methods.try_push(Method { endpoint, number, interface, signature })?;
        }
    }
    Ok(methods)
}

pub fn list_methods(service: &ServiceStatus, text: &mut Text) -> Outcome<()> {
    Ok(methods(service)?.iter().try_for_each(|method| writeln!(text, "{}.{}", method.interface, method.signature()))?)
}

/// A type's name without its path.
fn plain_name(kind: &str) -> &str {
    kind.rsplit("::").next().unwrap_or(kind)
}

/// The values of an integer type.
fn range_of(kind: &str) -> Option<RangeInclusive<i128>> {
    let bits = match kind.get(1..)? {
        "size" => usize::BITS,
        digits => digits.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?,
    };
    match kind.as_bytes()[0] {
        b'u' => Some(0..=(1 << bits) - 1),
        b'i' => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
        _ => None,
    }
}

/// The argument that a word stands for, if it is one of that type.
fn parse<'a>(kind: &str, word: &'a [u8]) -> Option<Value<'a>> {
    let text = || str::from_utf8(word).ok();
    Some(match kind {
        "&[u8]" => Value::Bytes(word),
        "&str" => Value::Bytes(text()?.as_bytes()),
        "Lease" => Value::Lease(word.into()),
        "Label" => Value::Label(Label::new(text()?).ok()?),
        "bool" => Value::Word(text()?.parse::<bool>().ok()?.into()),
        _ => {
            let (digits, radix) = text()?.strip_prefix("0x").map_or((text()?, 10), |digits| (digits, 16));
            let (number, range) = (i128::from_str_radix(digits, radix).ok()?, range_of(kind)?);
            Value::Word(range.contains(&number).then_some(number as u64)?)
        }
    })
}

/// A result of an integer type, from its word.
fn integer(word: u64, range: RangeInclusive<i128>) -> i128 {
    (i128::from(word) - range.start()) % (range.end() - range.start() + 1) + range.start()
}

fn is_output(kind: &str) -> bool {
    matches!(kind, "&mut [u8]" | "LeaseMut")
}

/// The arguments of a call. An output takes no word, and is given the room.
fn values<'a>(method: &Method, mut words: &[&'a [u8]], room: &'a mut [u8]) -> Outcome<Vec<Value<'a>>> {
    let (mut values, mut room, signature) = (Vec::new(), Some(room), method.signature());
    let wrong_count = || Failure::new(format_args!("wrong number of arguments for {signature}"));
    for (name, kind) in method.parts().1.split(", ").filter_map(|parameter| parameter.split_once(": ")) {
        let kind = plain_name(kind);
        let value = if let Some(room) = room.take_if(|_| is_output(kind)) {
            if kind == "LeaseMut" { Value::LeaseMut(room.into()) } else { Value::Output(room) }
        } else if parse(kind, b"0").or_else(|| parse(kind, b"true")).is_none() {
            return Err(Failure::new(format_args!("no word can stand for `{name}` in {signature}")));
        } else {
            let word = words.split_off_first().ok_or_else(wrong_count)?;
            let refusal = || Failure::new(format_args!("`{}` is no value for `{name}: {kind}`", word.escape_ascii()));
            parse(kind, word).ok_or_else(refusal)?
        };
        values.try_push(value)?;
    }
    if words.is_empty() { Ok(values) } else { Err(wrong_count()) }
}

pub fn call(service: &ServiceStatus, name: &[u8], words: &[&[u8]], text: &mut Text) -> Outcome<()> {
    let (methods, mut room) = (methods(service)?, room()?);
    let (service, shown) = (unpadded(&service.name), name.escape_ascii());
    let mut matching = methods.iter().filter(|method| method.is_called(name));
    let method = match (matching.next(), matching.next()) {
        (Some(method), None) => method,
        (None, _) => {
            return Err(Failure::new(format_args!("{service} has no method `{shown}`; see `svc call {service}`")));
        }
        (Some(first), Some(second)) => {
            let (first, second) = (first.interface, second.interface);
            return Err(Failure::new(format_args!("say which is meant: {first}.{shown} or {second}.{shown}")));
        }
    };
    let (values, result) = (values(method, words, &mut room)?, plain_name(method.parts().2));
    let has_output = values.iter().any(|value| matches!(value, Value::Output(_) | Value::LeaseMut(_)));
    let failed = |error| match error {
        Error::DEAD => Failure::new(format_args!("{service} died during the call; `dmesg` says why")),
        _ => Failure::new(format_args!("{service} {shown} failed: {}", Name(error))),
    };
    let Method { endpoint, number, .. } = *method;
    let call = |values| supervision::call::<u64>(endpoint, number, values).map_err(failed);
    match (result, range_of(result)) {
        ("()", _) => call(values).map(drop),
        ("Label", _) => {
            Ok(writeln!(text, "{}", supervision::call::<Label>(endpoint, number, values).map_err(failed)?)?)
        }
        ("usize", _) if has_output => {
            let length = call(values)? as usize;
            Ok(text.0.try_extend(&room[..length.min(MAX_BYTES)])?)
        }
        (_, Some(range)) => Ok(writeln!(text, "{}", integer(call(values)?, range))?),
        _ => Err(Failure::new(format_args!("cannot print the result of {}", method.signature()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_must_fit_its_type_and_comes_back_with_its_sign() {
        let word = |kind, text: &str| match parse(kind, text.as_bytes()) {
            Some(Value::Word(word)) => Some(word),
            _ => None,
        };
        assert_eq!(
            ["255", "0xff", "256", "-1", ""].map(|text| word("u8", text)),
            [Some(255), Some(255), None, None, None]
        );
        assert_eq!([word("i64", "-2"), word("bool", "true"), word("Pid", "1")], [Some(-2i64 as u64), Some(1), None]);
        let results = [("i8", 0xfe), ("u8", 0xfe), ("i64", u64::MAX), ("usize", u64::MAX)];
        assert_eq!(results.map(|(kind, word)| integer(word, range_of(kind).unwrap())), [-2, 254, -1, u64::MAX.into()]);
    }
}
