//! Reads the headers that say where a body ends and whether its connection stays open.

use httparse::Header;

use super::FramingError;

/// The last coding in `Transfer-Encoding`, which is the only one that delimits the body.
#[derive(Clone, Copy)]
pub(super) enum TransferCoding {
    Chunked,
    Other,
}

pub(super) struct FramingFields {
    /// An error is kept for later, because it only matters if this length delimits the body.
    pub length: Result<Option<u64>, FramingError>,
    pub transfer_coding: Option<TransferCoding>,
    pub close: bool,
    pub keep_alive: bool,
    pub idle_seconds: Option<u32>,
}

// What the usual response does not need is kept out of line, so that the loop stays short.
impl FramingFields {
    #[inline]
    pub fn of(headers: &[Header<'_>]) -> Self {
        let mut fields = Self {
            length: Ok(None),
            transfer_coding: None,
            close: false,
            keep_alive: false,
            idle_seconds: None,
        };
        for &Header { name, value } in headers {
            let name = name.as_bytes();
            match name.len() {
                10 if is(name, b"connection") => fields.read_connection(value),
                10 if is(name, b"keep-alive") => fields.read_keep_alive(value),
                14 if is(name, b"content-length") => fields.read_length(value),
                17 if is(name, b"transfer-encoding") => fields.read_transfer_encoding(value),
                _ => {}
            }
        }
        fields
    }

    #[inline]
    fn read_connection(&mut self, value: &[u8]) {
        if is(value, b"keep-alive") {
            self.keep_alive = true;
        } else {
            self.read_connection_options(value);
        }
    }

    #[inline(never)]
    fn read_connection_options(&mut self, value: &[u8]) {
        for option in items(value) {
            self.close |= is(option, b"close");
            self.keep_alive |= is(option, b"keep-alive");
        }
    }

    #[inline(never)]
    fn read_keep_alive(&mut self, value: &[u8]) {
        let timeout = items(value).find_map(|parameter| {
            let (name, rest) = parameter.split_at_checked(b"timeout".len())?;
            let seconds = rest.trim_ascii_start().strip_prefix(b"=")?.trim_ascii_start();
            let unquoted = seconds.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
            let seconds = decimal(unquoted.unwrap_or(seconds)).filter(|_| is(name, b"timeout"))?;
            u32::try_from(seconds).ok()
        });
        self.idle_seconds = self.idle_seconds.or(timeout);
    }

    /// A length may be repeated, in several headers or as a list, if it is the same each time.
    #[inline]
    fn read_length(&mut self, value: &[u8]) {
        match decimal(value) {
            Some(length) => self.add_length(Some(length)),
            None => self.read_length_list(value),
        }
    }

    #[cold]
    fn read_length_list(&mut self, value: &[u8]) {
        items(value).for_each(|item| self.add_length(decimal(item)));
    }

    #[inline]
    fn add_length(&mut self, length: Option<u64>) {
        self.length = self.length.and_then(|known| match length {
            None => Err(FramingError::InvalidLength),
            _ if known.is_none() || known == length => Ok(length),
            _ => Err(FramingError::ConflictingLengths),
        });
    }

    #[inline(never)]
    fn read_transfer_encoding(&mut self, value: &[u8]) {
        self.transfer_coding = match items(value).rfind(|coding| !coding.is_empty()) {
            Some(coding) if is(coding, b"chunked") => Some(TransferCoding::Chunked),
            Some(_) => Some(TransferCoding::Other),
            // Empty items of a list are ignored (RFC 9110, section 5.6.1.2).
            None => self.transfer_coding.or(Some(TransferCoding::Other)),
        };
    }
}

/// Compares with a word of lower-case letters and hyphens, in either case, eight bytes at a time.
/// Only a carriage return could pass for a hyphen, and no header holds one.
#[inline(always)]
fn is<const N: usize>(text: &[u8], word: &[u8; N]) -> bool {
    if N < 8 || text.len() != N {
        return text.eq_ignore_ascii_case(word);
    }
    let folded = |bytes: &[u8], at: usize| {
        bytes[at..].first_chunk().map(|eight| u64::from_ne_bytes(*eight) | 0x2020_2020_2020_2020)
    };
    // The last eight bytes may overlap those before them.
    let mut starts = (0..N.div_ceil(8)).map(|index| (8 * index).min(N - 8));
    starts.all(|at| folded(text, at) == folded(word, at))
}

fn items(list: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

/// Unlike `str::parse`, this accepts no sign.
#[inline]
fn decimal(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |number, byte| {
        let digit = byte.is_ascii_digit().then(|| byte - b'0')?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}
