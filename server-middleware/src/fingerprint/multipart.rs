//! The canonical form of a multipart body: the preamble, each part and the epilogue, a field each.
//!
//! Only the boundary goes, and the line end after the last one. Parts keep their order, and their headers count
//! as bytes.
//!
//! There is no such form where parsers would split differently: the boundary starts a line that is not exactly
//! a delimiter between two CRLFs, it stands in the preamble or the epilogue, a part's headers do not end, or
//! the last delimiter is missing.

use memchr::memmem;

use super::sink::{Sink, Tag};

/// Writes the canonical form of `body`, or nothing if it has none.
pub(super) fn write(body: &[u8], boundary: &[u8], sink: &mut Sink) -> Option<()> {
    let delimiter = [b"--", boundary].concat();
    let delimiters = memmem::Finder::new(&delimiter);
    let blank_lines = memmem::Finder::new(b"\r\n\r\n");
    let mut draft = sink.clone();
    draft.tag(Tag::Multipart);

    let (preamble, mut rest) = body.split_at(delimiters.find(body)?);
    (preamble.is_empty() || preamble.ends_with(b"\r\n")).then(|| draft.field(preamble))?;
    while let Some(parts) = rest[delimiter.len()..].strip_prefix(b"\r\n") {
        let starts_line = |&position: &usize| matches!(parts[..position].last(), None | Some(b'\r' | b'\n'));
        let end = delimiters.find_iter(parts).find(starts_line)?;
        let part = parts[..end].strip_suffix(b"\r\n")?;
        (part.starts_with(b"\r\n") || blank_lines.find(part).is_some()).then(|| draft.field(part))?;
        rest = &parts[end..];
    }
    let tail = rest[delimiter.len()..].strip_prefix(b"--")?;
    let epilogue = if tail.is_empty() { tail } else { tail.strip_prefix(b"\r\n")? };
    delimiters.find(epilogue).is_none().then(|| draft.field(epilogue))?;
    *sink = draft;
    Some(())
}
