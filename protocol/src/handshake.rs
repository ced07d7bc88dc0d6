//! A sender greets a collector with a trace's header, and gets one byte back.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Accepted = 1,
    WrongToken = 2,
    WrongVersion = 3,
}

impl Reply {
    pub fn from_byte(byte: u8) -> Option<Self> {
        [Self::Accepted, Self::WrongToken, Self::WrongVersion]
            .into_iter()
            .find(|reply| *reply as u8 == byte)
    }
}
