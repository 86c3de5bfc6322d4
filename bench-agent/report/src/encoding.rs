//! Text files as people save them.

/// Decodes UTF-8, or the UTF-16 that a byte-order mark announces, and ends every line in `\n`.
/// Bytes that do not decode become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Files joined with `cat` keep their marks in the middle.
    text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_alike() {
        let saved = "a: µ\r\nb\rc\n";
        let marked = format!("\u{feff}{saved}");
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(decode_text(bytes), "a: µ\nb\nc\n");
        }
    }
}
