//! Every struct and number that we pass to CUPTI and NVPW equals each version's headers.

use nvtx_devices::nvidia::{Layout, constants, layouts};
use nvtx_tests::{Run, Sandbox, cache, cuda_includes};
use std::collections::BTreeSet;

const VERSIONS: [&str; 10] =
    ["11.8", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2", "13.4", "13.5"];
const HEADERS: [&str; 9] = [
    "cupti.h",
    "cupti_pmsampling.h",
    "cupti_target.h",
    "cupti_profiler_target.h",
    "cupti_profiler_host.h",
    "cupti_range_profiler.h",
    "nvperf_host.h",
    "nvperf_cuda_host.h",
    "nvperf_target.h",
];

/// C assertions on those of the struct's fields that this version has, and their names.
fn assertions(layout: &Layout, definition: &BTreeSet<&str>) -> Vec<(String, String)> {
    let name = layout.c_name;
    let (mut known, mut lacking) = (layout.fields.to_vec(), 0);
    // Only a call's last field may be a later addition.
    if layout.sizes.len() > 1 && !definition.contains(known[known.len() - 1].0) {
        (_, lacking) = (known.pop(), 1);
    }
    let fields = known.iter().filter(|field| !field.0.starts_with('_')).map(|(field, offset, size)| {
        let field = field.trim_start_matches("r#");
        (
            format!("{name}.{field}"),
            format!(
                "offsetof({name}, {field}) == {offset} && sizeof((({name} *)0)->{field}) == {size}"
            ),
        )
    });
    let size = layout
        .sizes
        .get(lacking)
        .map(|size| (name.to_owned(), format!("{name}_STRUCT_SIZE == {size}")));
    fields.chain(size).collect()
}

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_').collect()
}

#[test]
fn every_struct_and_number_matches_each_version() {
    let (sandbox, mut seen) = (Sandbox::default(), BTreeSet::new());
    for version in VERSIONS {
        let present = HEADERS
            .iter()
            .filter(|header| cache(&format!("cupti/{version}/include/{header}")).exists());
        let includes: String = ["stdbool.h", "stddef.h"]
            .iter()
            .chain(present)
            .map(|header| format!("#include <{header}>\n"))
            .collect();
        let compile = |flag: &str, source: &str| {
            std::fs::write(sandbox.path("probe.c"), source).unwrap();
            sandbox.untraced("cc").args([flag, "-P", "probe.c"]).args(cuda_includes(version)).run()
        };
        let declared = compile("-E", &includes).stdout;
        let all_words = words(&declared);
        let mut facts = Vec::new();
        for layout in layouts().filter(|layout| all_words.contains(layout.c_name)) {
            let end = declared.find(&format!("}} {};", layout.c_name)).unwrap_or(0);
            let definition = &declared[declared[..end].rfind("typedef struct").unwrap_or(0)..end];
            facts.extend(assertions(layout, &words(definition)));
        }
        let numbers = constants().filter(|(name, _)| all_words.contains(name));
        facts.extend(numbers.map(|(name, value)| (name.to_string(), format!("{name} == {value}"))));
        let checks: String = facts
            .iter()
            .map(|(what, fact)| format!("_Static_assert({fact}, \"{what}\");\n"))
            .collect();
        let compiled = compile("-fsyntax-only", &(includes + &checks));
        assert!(compiled.status.success(), "CUPTI {version}: {}", compiled.stderr);
        assert!(facts.len() > 300, "CUPTI {version} has only {} of our facts", facts.len());
        seen.extend(facts.into_iter().map(|(what, _)| what));
    }
    let fields = layouts().flat_map(|layout| {
        layout
            .fields
            .iter()
            .filter(|field| !field.0.starts_with('_'))
            .map(|field| format!("{}.{}", layout.c_name, field.0.trim_start_matches("r#")))
    });
    let all = fields.chain(constants().map(|(name, _)| name.to_string()));
    assert_eq!(
        all.filter(|fact| !seen.contains(fact)).collect::<Vec<_>>(),
        [""; 0],
        "no version has these"
    );
}
