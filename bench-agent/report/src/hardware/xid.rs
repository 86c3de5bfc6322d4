//! What an Xid error of NVIDIA's driver says of the card.

pub enum Xid {
    /// What happened, and what to do.
    Fatal(&'static str),
    /// A program's own mistake, such as a bad address, or its being stopped.
    OfProgram,
    Unclear,
}

impl Xid {
    /// Fatal are those that DCGM fails, and a program's are those that NVIDIA's device plugin ignores.
    pub fn of(number: u16) -> Self {
        match number {
            48 | 95 | 140 => Self::Fatal("an uncorrectable memory error. Reset it, and replace it if that returns"),
            64 => Self::Fatal("a faulty row or page of memory could not be set aside. Replace it"),
            74 => Self::Fatal("an NVLink error. Reset it; if that returns, have the link's two ends examined"),
            79 => Self::Fatal("it fell off the bus. Reboot the node, and check the card's seat and power"),
            119 | 120 => Self::Fatal("its firmware stopped answering. Reset it, or reboot the node"),
            13 | 31 | 43 | 45 | 68 | 109 => Self::OfProgram,
            _ => Self::Unclear,
        }
    }
}
