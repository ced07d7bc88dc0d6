//! What a drawn range is called, and its colour.

use crate::Map;
use crate::analysis::fold_numbers;
use crate::model::{DomainId, Site, Style};
use std::sync::Arc;

/// Past this many labels, new names are grouped, and past twice this they share one label.
pub const EXACT_LABELS: usize = 1 << 20;

pub type LabelId = u32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Label {
    pub name: Arc<str>,
    pub domain: DomainId,
    pub style: Style,
    pub category: Option<u32>,
    pub category_name: Option<Arc<str>>,
    pub color: Option<u32>,
    pub unfinished: bool,
}

impl Label {
    /// The part of the name that tells it from its neighbours, for a bar too narrow for all:
    /// without leading `[tags]`, namespaces, or what follows a comma.
    pub fn short_name(&self) -> &str {
        let mut name: &str = &self.name;
        while let Some((_, rest)) = name.strip_prefix('[').and_then(|tagged| tagged.split_once(']'))
        {
            name = rest.trim_start();
        }
        name = name.split(", ").next().unwrap_or(name);
        let qualifier = name[..name.find(['<', '(']).unwrap_or(name.len())]
            .rfind(':')
            .filter(|_| name.contains("::"));
        let short = name[qualifier.map_or(0, |at| at + 1)..].trim();
        if short.is_empty() { &self.name } else { short }
    }

    /// The NVTX colour without its alpha, which Python leaves at zero. Without one, a colour
    /// that depends only on the name less its numbers, so it is the same in every trace.
    pub fn rgb(&self) -> u32 {
        self.color.map(|argb| argb & 0xff_ffff).unwrap_or_else(|| {
            let letters = self.name.bytes().filter(|byte| !byte.is_ascii_digit());
            let hash = letters.fold(0x811c_9dc5_u32, |hash, byte| {
                (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
            });
            pastel(hash >> 8)
        })
    }
}

/// One of 72 colours, all light enough for dark text.
fn pastel(choice: u32) -> u32 {
    const TONES: [(f64, f64); 3] = [(0.66, 0.20), (0.74, 0.17), (0.82, 0.13)];
    let (hue, (lightness, reach)) =
        (f64::from(choice % 24) / 2.0, TONES[(choice / 24) as usize % TONES.len()]);
    let channel = |offset: f64| {
        let turn = (offset + hue) % 12.0;
        ((lightness - reach * (turn - 3.0).min(9.0 - turn).clamp(-1.0, 1.0)) * 255.0) as u8
    };
    u32::from_be_bytes([0, channel(0.0), channel(8.0), channel(4.0)])
}

#[derive(Default)]
pub struct Labels {
    ids: Map<Label, LabelId>,
    /// How often a name was not kept as it is.
    pub coarsened: u64,
}

impl Labels {
    pub fn id(&mut self, site: &Site, unfinished: bool) -> LabelId {
        let Site { domain, style, category, color, .. } = *site;
        let (name, category_name) = (site.name.clone(), site.category_name.clone());
        let mut label = Label { name, domain, style, category, category_name, color, unfinished };
        if self.ids.len() >= EXACT_LABELS && !self.ids.contains_key(&label) {
            self.coarsened += 1;
            label.name = fold_numbers(&label.name).into();
            if self.ids.len() >= 2 * EXACT_LABELS && !self.ids.contains_key(&label) {
                label = Label {
                    name: "(other names)".into(),
                    category: None,
                    category_name: None,
                    color: None,
                    ..label
                };
            }
        }
        let next = self.ids.len() as LabelId;
        *self.ids.entry(label).or_insert(next)
    }

    pub fn into_list(self) -> Vec<Label> {
        let mut numbered: Vec<_> = self.ids.into_iter().collect();
        numbered.sort_unstable_by_key(|(_, id)| *id);
        numbered.into_iter().map(|(label, _)| label).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_keep_what_differs() {
        for (name, short) in [
            ("[DALI][CPU op] Run Resize", "Run Resize"),
            ("aten::addmm, seq = 3, op_id = 17", "addmm"),
            ("autograd::engine::evaluate_function: ReluBackward0, op_id = 4", "ReluBackward0"),
            ("cub::Sort<std::less>", "Sort<std::less>"),
            ("epoch: 3", "epoch: 3"),
            ("[only a tag]", "[only a tag]"),
        ] {
            let (style, name) = (Style::PushPop, name.into());
            let label = Label {
                name,
                domain: 0,
                style,
                category: None,
                category_name: None,
                color: None,
                unfinished: false,
            };
            assert_eq!(label.short_name(), short);
        }
    }
}
