//! Random C structs, laid out by a real compiler, come back with the values that went in.

use nvtx_tests::{Run, Sandbox, cache, cuda_includes, root};
use serde_json::{Map, Value, json};

struct Maker {
    random: fastrand::Rng,
    declarations: String,
    registrations: String,
    structs: usize,
}

#[derive(Clone)]
enum Kind {
    Integer { bits: u32, is_signed: bool },
    Float(&'static str),
    Text(usize),
    Array(Box<Kind>, usize),
    Struct(usize, Vec<Kind>),
}

impl Kind {
    /// Its C type, what follows a member's name, and its entry's flags, type and detail.
    fn spelling(&self) -> (String, String, &'static str, String, usize) {
        match self {
            Self::Integer { bits, is_signed } => {
                let name = format!("{}int{bits}", if *is_signed { "" } else { "u" });
                (
                    format!("{name}_t"),
                    String::new(),
                    "0",
                    format!("TYPE({})", name.to_uppercase()),
                    0,
                )
            }
            Self::Float(name) => (
                name.to_string(),
                String::new(),
                "0",
                format!("TYPE({})", name.replace(' ', "").to_uppercase()),
                0,
            ),
            Self::Text(room) => {
                ("char".into(), format!("[{room}]"), "0", "TYPE(CSTRING)".into(), *room)
            }
            Self::Array(element, length) => {
                let (name, _, _, id, _) = element.spelling();
                (name, format!("[{length}]"), "FLAG(ARRAY_FIXED_SIZE)", id, *length)
            }
            Self::Struct(number, _) => {
                (format!("struct s{number}"), String::new(), "0", format!("id{number}"), 0)
            }
        }
    }
}

impl Maker {
    fn kind(&mut self, depth: u32, may_be_array: bool) -> Kind {
        match self.random.u8(0..10) {
            0 | 1 if depth < 3 => self.structure(depth + 1),
            2 | 3 if may_be_array => {
                Kind::Array(self.kind(depth, false).into(), self.random.usize(1..4))
            }
            4 if may_be_array => Kind::Text(self.random.usize(1..12)),
            5 | 6 => Kind::Float(["float", "double", "long double"][self.random.usize(0..3)]),
            _ => Kind::Integer { bits: 8 << self.random.u32(0..4), is_signed: self.random.bool() },
        }
    }

    /// Half give their offsets and size, and the others leave those to C's rules.
    fn structure(&mut self, depth: u32) -> Kind {
        let members: Vec<_> =
            (0..self.random.usize(1..6)).map(|_| self.kind(depth, true)).collect();
        let (number, is_explicit, pack) =
            (self.structs, self.random.bool(), [0, 0, 1, 2, 4][self.random.usize(0..5)]);
        let (mut fields, mut entries) = (String::new(), String::new());
        for (index, (name, suffix, flags, id, detail)) in
            members.iter().map(Kind::spelling).enumerate()
        {
            let offset = if is_explicit {
                format!("offsetof(struct s{number}, m{index})")
            } else {
                "0".into()
            };
            fields += &format!("{name} m{index}{suffix}; ");
            entries += &format!("{{{flags}, {id}, \"m{index}\", 0, {detail}, {offset}}}, ");
        }
        self.structs += 1;
        self.declarations += &format!("#pragma pack({pack})\nstruct s{number} {{ {fields}}};\n");
        self.registrations += &format!(
            "uint64_t id{number} = nvtxPayloadSchemaRegister(0, &(nvtxPayloadSchemaAttr_t){{0xf4, 0, 1, 0, \
             (nvtxPayloadSchemaEntry_t[]){{{entries}}}, {}, {} * sizeof(struct s{number}), {pack}}});\n",
            members.len(),
            u8::from(is_explicit)
        );
        Kind::Struct(number, members)
    }

    /// A C initialiser, and the same as JSON.
    fn value(&mut self, kind: &Kind) -> (String, Value) {
        let braced = |parts: Vec<String>| format!("{{{}}}", parts.join(", "));
        match kind {
            Kind::Integer { bits, is_signed } => {
                let raw = self.random.u64(..);
                let value = if *is_signed {
                    json!(raw as i64 >> (64 - bits))
                } else {
                    json!(raw >> (64 - bits))
                };
                (format!("{value}{}", if *is_signed { "ll" } else { "ull" }), value)
            }
            Kind::Float(_) => {
                let value = f64::from(self.random.i16(..)) / 64.0;
                (format!("{value:?}"), json!(value))
            }
            Kind::Text(room) => {
                let text: String =
                    (0..self.random.usize(0..=*room)).map(|_| self.random.alphanumeric()).collect();
                (format!("{text:?}"), json!(text))
            }
            Kind::Array(element, length) => {
                let (parts, values): (Vec<_>, Vec<_>) =
                    (0..*length).map(|_| self.value(element)).unzip();
                (braced(parts), values.into())
            }
            Kind::Struct(_, members) => {
                let (parts, values): (Vec<_>, Vec<_>) =
                    members.iter().map(|member| self.value(member)).unzip();
                (
                    braced(parts),
                    (0..)
                        .map(|index| format!("m{index}"))
                        .zip(values)
                        .collect::<Map<_, _>>()
                        .into(),
                )
            }
        }
    }
}

#[test]
fn random_schemas_give_their_values_back() {
    let mut maker = Maker {
        random: fastrand::Rng::with_seed(6),
        declarations: String::new(),
        registrations: String::new(),
        structs: 0,
    };
    let (mut marks, mut expected) = (String::new(), Vec::new());
    for _ in 0..300 {
        let kind = maker.structure(0);
        let ((name, _, _, id, _), (initialiser, value)) = (kind.spelling(), maker.value(&kind));
        marks += &format!(
            "{{ static {name} value = {initialiser}; mark_with(0, \"case\", DATA({id}, value), 1); }}\n"
        );
        expected.push(value);
    }
    let sandbox = Sandbox::default();
    let source = format!(
        "#include \"all_of_nvtx.h\"\n{}int main(void) {{\n{}{marks}}}\n",
        maker.declarations, maker.registrations
    );
    std::fs::write(sandbox.path("random.c"), source).unwrap();
    let folders = [root().join("tests/programs"), cache("nvtx/13/include")]
        .map(|folder| format!("-I{}", folder.display()));
    sandbox
        .untraced("cc")
        .args(folders)
        .args(cuda_includes("12.9"))
        .args(["-D_GNU_SOURCE", "random.c", "-ldl"])
        .ok();
    sandbox.traced(sandbox.path("a.out")).ok().silently();
    let events = sandbox.export().0;
    assert_eq!(events.len(), expected.len());
    events.iter().zip(&expected).for_each(|(event, expected)| assert_eq!(&event.payload, expected));
}
