//! Reading TOML files so that every complaint can name its file and line.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use toml::de::{DeTable, DeValue};

/// A line of a file.
#[derive(Clone, Debug)]
pub struct Place {
    file: PathBuf,
    pub line: usize,
}

impl Place {
    /// An error about what is written here.
    pub fn error(&self, cause: impl Display) -> Error {
        anyhow!("{}:{}: {cause}", self.file.display(), self.line)
    }
}

/// A string or key, and where it is written.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub place: Place,
}

impl Word {
    /// The error for a word that is none of the `known` ones of its `kind`.
    pub fn unknown<S: AsRef<str>>(&self, kind: &str, known: impl IntoIterator<Item = S>) -> Error {
        self.place.error(unknown(&self.text, kind, known))
    }
}

impl Display for Word {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}`", self.text.escape_debug())
    }
}

/// Says that `text` is none of the `known` words of its `kind`, and suggests the nearest or lists them all.
pub fn unknown<S: AsRef<str>>(text: &str, kind: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<_> = known.into_iter().map(|word| word.as_ref().to_owned()).collect();
    let distance = |word: &String| strsim::damerau_levenshtein(&text.trim().to_lowercase(), &word.to_lowercase());
    let near: Vec<_> = known.iter().filter(|word| distance(word) <= word.len().div_ceil(3)).collect();
    let least = near.iter().map(|word| distance(word)).min();
    let advice = match near.into_iter().filter(|word| Some(distance(word)) == least).collect::<Vec<_>>()[..] {
        [nearest] => format!("did you mean `{nearest}`?"),
        _ if known.is_empty() => "there is none".to_owned(),
        _ => format!("expected one of: {}", known.join(", ")),
    };
    format!("unknown {kind} `{}`; {advice}", text.escape_debug())
}

/// A file's name and text.
struct Document<'a> {
    file: &'a Path,
    text: &'a str,
}

/// Parses `file`, and gives its top-level table to `interpret`.
pub fn read<T>(file: &Path, interpret: impl FnOnce(Value<'_>) -> Result<T>) -> Result<T> {
    let text = &fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let document = &Document { file, text };
    let table = DeTable::parse(text)
        .map_err(|error| document.place(error.span().map_or(0, |span| span.start)).error(error.message()))?;
    interpret(Value { document, key: "the file", offset: 0, value: &DeValue::Table(table.into_inner()) })
}

impl Document<'_> {
    fn place(&self, offset: usize) -> Place {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Place { file: self.file.to_owned(), line }
    }
}

/// A part of a document.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    document: &'a Document<'a>,
    key: &'a str,
    offset: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Value<'a> {
    /// Where it starts.
    pub fn place(self) -> Place {
        self.document.place(self.offset)
    }

    /// The key under which it is written.
    pub fn key(self) -> Word {
        Word { text: self.key.to_owned(), place: self.place() }
    }

    /// The string that it must be.
    pub fn word(self) -> Result<Word> {
        let text = self.value.as_str().ok_or_else(|| self.mismatch("a string in quotes"))?;
        Ok(Word { text: text.to_owned(), place: self.place() })
    }

    /// The boolean that it must be.
    pub fn flag(self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.mismatch("true or false, without quotes"))
    }

    /// The list of strings that it must be.
    pub fn words(self) -> Result<Vec<Word>> {
        let expected = r#"a list of strings, such as ["a", "b"]"#;
        let items = self.value.as_array().ok_or_else(|| self.mismatch(expected))?.iter();
        let items = items.map(|item| Self { offset: item.span().start, value: item.get_ref(), ..self });
        items.map(|item| item.word().map_err(|_| item.mismatch(expected))).collect()
    }

    /// The entries of the table that it must be, in the file's order.
    pub fn entries(self) -> Result<Vec<Self>> {
        let table = self.value.as_table().ok_or_else(|| self.mismatch("a table"))?;
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| Self { key: key.get_ref(), offset: key.span().start, value: value.get_ref(), ..self })
            .collect();
        entries.sort_by_key(|entry| entry.offset);
        Ok(entries)
    }

    /// Refuses a table that has any key but these.
    pub fn allow(self, keys: &[&str]) -> Result<()> {
        let stranger = self.entries()?.into_iter().find(|entry| !keys.contains(&entry.key));
        stranger.map_or(Ok(()), |entry| Err(entry.key().unknown("key", keys)))
    }

    /// The entry under `key`, if this is a table that has one.
    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().ok()?.into_iter().find(|entry| entry.key == key)
    }

    /// The entry under `key`, which must be there. `example` shows how to write it.
    pub fn require(self, key: &str, example: &str) -> Result<Self> {
        let owner = if self.offset == 0 { self.key.to_owned() } else { self.key().to_string() };
        self.get(key).ok_or_else(|| self.place().error(format!("{owner} has no `{key}`; add one, as in {example}")))
    }

    fn mismatch(self, expected: &str) -> Error {
        self.place().error(format!("`{}` must be {expected}; found {}", self.key, self.value.type_str()))
    }
}
