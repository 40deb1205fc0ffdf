//! Streams that the reference brotli and zstd libraries made, in hexadecimal.

pub const EVENTS: [&str; 3] = [
    "data: the first event of the stream\n\n",
    "data: the second event of the stream\n\n",
    "data: [DONE]\n\n",
];

/// Each of the events with a flush after it, and then the end of the stream.
pub const BROTLI_EVENTS: [&str; 4] = [
    "0b1200f88d946edeb4562843a353203ab00107ec0516f006b70596387310f845dfdfc98101",
    "2801805f822c097984982c80864eca0f",
    "6800805f5261ab2b0950449378494df83100",
    "03",
];

/// The same in zstd, with a checksum.
pub const ZSTD_EVENTS: [&str; 4] = [
    "28b52ffd0458280100646174613a20746865206669727374206576656e74206f66207468652073747265616d0a0a",
    "7c0000307365636f6e64020049a9429b0202",
    "700000646174613a205b444f4e455d0a0a",
    "0100003086d6d1",
];

/// `ab` 20,000 times and a flush, with no end.
pub const BROTLI_LONG_FLUSH: &str = "8b1f4ef8a5c2c4e2b230007f124003";

/// 256 MiB of zeros.
pub const BROTLI_BOMB: &str = "\
    cfffff7f002400e2b14072effff9ffff0f8004401c1680eefd3fffffff01900088c302d0bdffe7ffff3f00120071\
    5800baf7fffcffff074002200e0b40f7fe9fffffff004800c46101e8defff3ffff1f000980382c00ddfb7ffeffff\
    032001108705a07bffcfffff7f002400e2b00074effff9ffff0f8004401c1680eefd3fffffff01900088c302d0bd\
    ffe7ffff3f001200715800baf7fffcffff074002200e0b40f7fe9fffffff004800c46101e8defff3ffff1f000980\
    382c00ddfbfffcffff072001108705a07bff0f";

/// The first event 400 times, with a window of 1 KiB and a checksum.
pub const ZSTD_SMALL_WINDOW: &str = "\
    28b52ffd04005c01000402646174613a20746865206669727374206576656e74206f6673747265616d0a0a0200d8\
    912a8eb5730c44000008740100fc2b20044c00001073740100fb2b800544000008610100fc2b20044c0000106865\
    0100fb2b800544000008740100fc2b20044c00001074610100fb2b800544000008650100fc2b20044c0000102065\
    0100fb2b800544000008610100fc2b20044c00001020730100fb2b800544000008650100fc2b20044c0000103a20\
    0100fb2b800544000008730100fc2b20044c00001076650100cb2ac00201000015506c53";

pub fn unhex(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}
