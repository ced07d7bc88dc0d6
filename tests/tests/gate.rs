//! `diff`, `check`, their reports, and the ways to make runs.

use nvtx_tests::{Build, Puppet, Run, Sandbox, python, root, viewer_path};
use serde_json::{Value, json};
use std::path::PathBuf;

fn timed() -> PathBuf {
    Build::new("timed.c").with_cuda_headers().finish()
}

/// One run in `folder` for each text of arguments.
fn record(sandbox: &Sandbox, folder: &str, runs: impl IntoIterator<Item = String>) {
    std::fs::create_dir(sandbox.path(folder)).unwrap();
    for arguments in runs {
        sandbox.record(&format!("-o {folder}/%n"), timed()).args(arguments.split(' ')).ok();
    }
}

/// Five runs a side that differ by about a percent.
fn changed() -> Sandbox {
    let sandbox = Sandbox::default();
    let jitter = |ns: u64, run: u64| ns + ns / 200 * (run * (ns / 1000 + 1) % 5);
    let line = |run, [big, small, quick]: [u64; 3], rest: &str| {
        format!(
            "big={} small={} quick={} noisy={} {rest}",
            jitter(big, run),
            jitter(small, run),
            jitter(quick, run),
            3000 + 1000 * (run % 3)
        )
    };
    record(
        &sandbox,
        "base",
        (0..5).map(|run| line(run, [900_000, 10_000, 50_000], "steady=2000x2 calm=2000 old=100")),
    );
    record(
        &sandbox,
        "new",
        (0..5).map(|run| {
            line(run + 2, [1_170_000, 20_000, 25_000], "steady=2000x3 calm=2000 <b>|`fresh`=100")
        }),
    );
    sandbox
}

fn json_of(sandbox: &Sandbox, words: &str) -> (Value, i32) {
    let ran = sandbox.viewer(words).run();
    (
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}")),
        ran.status.code().unwrap(),
    )
}

fn verdicts(diff: &Value) -> Vec<String> {
    diff["ranges"]
        .as_array()
        .unwrap()
        .iter()
        .map(|range| format!("{} {}", range["name"], range["verdict"]).replace('"', ""))
        .collect()
}

#[test]
fn diff_gives_four_verdicts_and_blames_own_time_first() {
    let sandbox = changed();
    let (diff, status) = json_of(&sandbox, "diff base new --format json");
    assert_eq!(
        verdicts(&diff),
        [
            "big slower",
            "small slower",
            "steady slower",
            "step slower",
            "noisy undecided",
            "quick faster",
            "calm same"
        ]
    );
    let big = &diff["ranges"][0];
    assert!(
        big["interval"][0].as_f64() < Some(0.3)
            && big["interval"][1].as_f64() > Some(0.3)
            && big["interval"][0].as_f64() > Some(0.2)
    );
    assert_eq!(
        (
            status,
            &diff["runs"],
            &diff["vanished_ranges"][0]["name"],
            &diff["new_ranges"][0]["name"]
        ),
        (0, &json!([5, 5]), &json!("old"), &json!("<b>|`fresh`"))
    );
    assert!(
        sandbox.viewer("diff base new").ok().stdout.contains("Changed counts: steady (20 to 30)")
    );
    let status =
        |flags: &str| sandbox.viewer(&format!("diff {flags}")).run().status.code().unwrap();
    let cases = [
        "base new --fail-above 10%",
        "base new --fail-above 150%",
        "base base --fail-above 10%",
        "base base --fail-above 10% --strict",
        "base/1 new/1 --fail-above 10%",
        "--base base/1 base/2 base/3 --new new/1 new/2 --fail-above 10%",
    ];
    assert_eq!(cases.map(status), [1, 0, 0, 1, 1, 1]);
}

#[test]
fn a_busy_machine_is_allowed_for_and_a_faster_witness_blames_nobody() {
    let (sandbox, loads) = (Sandbox::default(), [100, 140, 101, 102, 135]);
    let runs = |target: u64, witness: u64| {
        loads.map(|load| format!("target={} witness={}", target * load, witness * load))
    };
    record(&sandbox, "base", runs(1000, 2000));
    record(&sandbox, "slower", runs(1200, 2000));
    record(&sandbox, "other", runs(1000, 1600));
    let (slower, _) = json_of(&sandbox, "diff base slower --format json");
    assert!(verdicts(&slower)[0] == "target slower" && slower["ranges"][0]["adjusted"] == true);
    assert!(
        !verdicts(&json_of(&sandbox, "diff base other --format json").0)
            .iter()
            .any(|verdict| verdict.ends_with("slower"))
    );
}

fn outcomes(sandbox: &Sandbox, rules: &[u8], flags: &str) -> (Vec<String>, i32) {
    std::fs::write(sandbox.path("rules.toml"), rules).unwrap();
    let (result, status) =
        json_of(sandbox, &format!("check {flags} --rules rules.toml --format json"));
    let findings = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["outcome"] != "pass");
    (
        findings
            .map(|finding| {
                format!("{} {} {}", finding["outcome"], finding["check"], finding["subject"])
                    .replace('"', "")
            })
            .collect(),
        status,
    )
}

#[test]
fn check_holds_budgets_and_a_baseline_however_the_rules_were_saved() {
    let sandbox = changed();
    sandbox.viewer("baseline base -o baseline.json").ok();
    assert!(sandbox.size("baseline.json") < 20_000);
    let clean = "[[rule]]\nrange = \"s*\"\nskip = 5\nmin_count = 6\nmax_count = 25\nmax_median = \"1ms\"\nmax_regression = \"10%\"\n\n\
                 [[rule]]\nrange = \"big\"\nmax_p99 = \"2ms\"\nmax_total = \"10ms\"\n";
    let expected = [
        "min_count small",
        "max_regression small",
        "max_regression steady",
        "min_count step",
        "max_median step",
        "max_regression step",
        "max_total big",
    ]
    .map(|finding| format!("fail {finding}"));
    let untidy = clean
        .replace("ms", " MS ")
        .replace("max_", "  Max_")
        .replace("0%", "0 %")
        .replacen("[[rule]]", "[[Rule]] ", 1);
    for rules in [clean.into(), format!("\u{feff}{}", clean.replace('\n', "\r\n")), untidy] {
        for baseline in ["base", "baseline.json"] {
            assert_eq!(
                outcomes(&sandbox, rules.as_bytes(), &format!("new --baseline {baseline}")),
                (expected.to_vec(), 1)
            );
        }
    }
    let unsure = b"[[rule]]\nrange = 'noisy'\nmax_regression = '10%'";
    assert_eq!(
        outcomes(&sandbox, unsure, "new --baseline base"),
        (vec!["undecided max_regression noisy".into()], 0)
    );
    assert_eq!(outcomes(&sandbox, unsure, "new --strict --baseline base").1, 1);
}

#[test]
fn nothing_passes_for_lack_of_evidence() {
    let sandbox = Sandbox::default();
    Puppet::play(
        &mut sandbox.record("-o whole --metrics cpu:page-faults", Puppet::path()),
        "push fill; touch 1000; pop",
    );
    Puppet::play(
        &mut sandbox.record("-o cut --max-size 64kB", Puppet::path()),
        "push fill; pop; burst 100000",
    );
    let only = |rule: &str, trace| {
        outcomes(&sandbox, format!("[[rule]]\n{rule}").as_bytes(), trace).0.join("; ")
    };
    assert_eq!(only("range = 'absent'\nmax_count = 3", "whole"), "fail range absent");
    assert_eq!(
        only("range = 'fill'\nmetric = 'cpu:time'\nmax_value = '1s'", "whole"),
        "fail metric fill"
    );
    assert_eq!(
        only(
            "range = 'fill'\nmetric = 'CPU:page-faults'\nmin_value = 1000\nmax_value = 1100",
            "whole"
        ),
        ""
    );
    assert_eq!(
        only("range = 'fill'\nmetric = 'cpu:page-faults'\nmax_value = 999", "whole"),
        "fail max_value fill"
    );
    assert_eq!(only("range = 'fill'", "cut"), "fail dropped_size_limit trace");
    assert_eq!(sandbox.viewer("diff whole cut --fail-above 1000000%").run().status.code(), Some(1));

    Puppet::play(
        &mut sandbox.record("-o more --metrics cpu:page-faults", Puppet::path()),
        "push fill; touch 3000; pop",
    );
    assert_eq!(
        json_of(&sandbox, "diff whole more --format json").0["ranges"][0]["metrics"]["cpu:page-faults"]
            ["verdict"],
        "slower"
    );
}

#[test]
fn a_broken_rules_file_gets_its_line_and_cause() {
    let sandbox = Sandbox::default();
    let cases = [
        (
            "[[rule]]\nrange = 'a'\nmax_medain = '1ms'",
            "line 3: max_medain is unknown; the nearest is max_median",
        ),
        ("[[rule]]\nrange = 'a'\nmax_median = 12", "line 3: max_median: \"12\" is not a time"),
        ("[[rule]]\nrange = 'a'\nmax_median = 12ms", "line 3"),
        ("\n[[rule]]\nmin_count = 1", "line 2: the rule has no range"),
        ("[rule]\nrange = 'a'", "begin each with [[rule]]"),
        ("[[rule]]\nrange = 'a'\nmax_regression = 0.1", "not a percentage"),
        ("[[rule]]\nrange = 'a'\nmax_regression = '1%'", "needs --baseline"),
        ("", "it has no [[rule]]"),
    ];
    for (rules, cause) in cases {
        std::fs::write(sandbox.path("rules.toml"), rules).unwrap();
        sandbox.viewer("check absent --rules rules.toml").refuses(cause);
    }
    std::fs::write(sandbox.path("other.json"), "{\"ranges\": []}").unwrap();
    sandbox.viewer("diff other.json other.json").refuses("as a baseline");
}

#[test]
fn reports_suit_their_services_and_keep_names_as_text() {
    let sandbox = changed();
    std::fs::write(sandbox.path("rules.toml"), "[[rule]]\nrange = '*'\nmax_regression = '10%'")
        .unwrap();
    let report = |format| {
        sandbox
            .viewer(&format!("check new --baseline base --rules rules.toml --format {format}"))
            .run()
            .stdout
    };
    let junit = report("junit");
    let document = roxmltree::Document::parse(&junit).unwrap();
    let failures = document.descendants().filter(|node| node.has_tag_name("failure"));
    let names: Vec<_> = failures
        .map(|failure| {
            failure.parent().unwrap().attribute("name").unwrap().replace("max_regression: ", "")
        })
        .collect();
    assert_eq!(names, ["<b>|`fresh`", "big", "small", "steady", "step"]);
    assert!(
        junit.contains("failures=\"5\"")
            && junit.contains("skipped=\"2\"")
            && report("markdown").contains(r"| \<b\>\|\`fresh\` |")
    );
    let parsed = |format| serde_json::from_str::<Value>(&report(format)).unwrap();
    let latency =
        json!({ "latency": { "value": 2000.0, "lower_value": 2000.0, "upper_value": 2000.0 } });
    assert_eq!(
        (&parsed("bencher")["steady"], &parsed("bencher-v1")["steady"][0]["measures"]),
        (&latency, &latency)
    );
    assert!(
        parsed("github-benchmark")
            .as_array()
            .unwrap()
            .iter()
            .any(|entry| entry["name"] == "steady"
                && entry["unit"] == "ns"
                && entry["value"] == 2000.0)
    );

    Puppet::play(
        &mut sandbox.record("-o many", Puppet::path()),
        &format!("numbered 20000; push {}; pop", "*".repeat(60_000)),
    );
    assert!(sandbox.viewer("diff many many --format markdown").ok().stdout.len() < 1 << 20);
}

#[test]
fn runs_are_repeated_and_alternated() {
    let sandbox = Sandbox::default();
    sandbox.record("--repeat 3", timed()).ok();
    assert_eq!(sandbox.files(), ["trace.1.msgpack", "trace.2.msgpack", "trace.3.msgpack"]);
    assert_eq!(
        sandbox.record("--repeat 3", "sh").args(["-c", "echo once; exit 7"]).run().stdout,
        "once\n"
    );
    let commands = [("base", 1000), ("new", 2000)]
        .map(|(side, ns)| format!("echo {side}; {} work={ns}", timed().display()));
    let alternate = |flags: &str| {
        sandbox.viewer(&format!("alternate --repeat 3 {flags}")).args(&commands).run()
    };
    assert_eq!(alternate("").stdout, "base\nnew\nnew\nbase\nbase\nnew\n");
    alternate("").says("holds earlier runs");
    assert!(alternate("-f").status.success());
    let (diff, _) = json_of(&sandbox, "diff runs/base runs/new --format json");
    assert_eq!((&diff["runs"], verdicts(&diff)[0].as_str()), (&json!([3, 3]), "work slower"));

    // The files of one job are one run.
    std::fs::create_dir(sandbox.path("ranks")).unwrap();
    sandbox.record("--repeat 2 -o ranks/%p", "sh").args(["-c", "$0; $0; $0"]).arg(timed()).ok();
    assert_eq!(json_of(&sandbox, "diff ranks ranks --format json").0["runs"], json!([2, 2]));
}

#[test]
fn the_examples_for_github_and_gitlab_pass_and_fail() {
    let path =
        format!("{}:{}", viewer_path().parent().unwrap().display(), std::env::var("PATH").unwrap());
    for (example, report, failure) in
        [("action.yml", "summary.md", "FAILS"), ("gitlab-ci.yml", "nvtx.xml", "<failure")]
    {
        for (ns, status) in [(10_000, 0), (20_000, 1)] {
            let sandbox = Sandbox::default();
            record(&sandbox, "base", ["work=10000".to_owned(), "work=10010".into()]);
            sandbox.viewer("baseline base -o nvtx-baseline.json").ok();
            std::fs::copy(
                root().join("examples/ci/nvtx-rules.toml"),
                sandbox.path("nvtx-rules.toml"),
            )
            .unwrap();
            let inputs = [
                format!("command={} work={ns}", timed().display()),
                "baseline=nvtx-baseline.json".into(),
            ];
            let script = sandbox
                .untraced(python())
                .arg(root().join("tests/python/ci_script.py"))
                .arg(root().join("examples/ci").join(example))
                .args(inputs)
                .ok()
                .stdout;
            std::fs::write(sandbox.path("job.sh"), script).unwrap();
            sandbox
                .untraced(python().with_file_name("shellcheck"))
                .args(["-s", "bash", "job.sh"])
                .ok();
            let ran = sandbox
                .untraced("bash")
                .arg("job.sh")
                .envs([
                    ("PATH", &*path),
                    ("RUNNER_TEMP", "."),
                    ("GITHUB_STEP_SUMMARY", "summary.md"),
                ])
                .run();
            let written = std::fs::read_to_string(sandbox.path(report)).unwrap();
            assert_eq!(
                (ran.status.code(), written.contains(failure)),
                (Some(status), status == 1),
                "{ran:#?}"
            );
        }
    }
}

#[test]
fn warnings_of_several_runs_keep_their_text_and_their_causes() {
    let sandbox = Sandbox::default();
    record(&sandbox, "runs", ["a=1000", "a=1000"].map(String::from));
    let diff =
        sandbox.viewer("diff runs runs --format json --domain typo --range").arg("step: 10").run();
    let diff: Value = serde_json::from_str(&diff.stdout).unwrap();
    let warnings = diff["warnings"].as_array().unwrap().iter();
    let warnings: Vec<_> =
        warnings.map(|warning| json!([warning["message"], warning["count"]])).collect();
    assert_eq!(
        warnings,
        [
            json!(["no event matches the selector step: 10", 4]),
            json!(["the trace has no domain typo", 4])
        ]
    );
}

#[test]
fn a_baseline_file_obeys_the_filter_as_its_traces_do() {
    let sandbox = changed();
    sandbox.viewer("baseline base -o base.json").ok();
    for filter in ["--range big", "--range s* --range quick", "--domain default", "--domain absent"]
    {
        let [of_file, of_traces] = ["base.json", "base"]
            .map(|base| json_of(&sandbox, &format!("diff {base} new --format json {filter}")).0);
        for field in ["ranges", "new_ranges", "vanished_ranges"] {
            assert_eq!(of_file[field], of_traces[field], "{field} with {filter}");
        }
    }
    let (diff, _) = json_of(&sandbox, "diff base.json new --format json --range big");
    assert_eq!((verdicts(&diff), &diff["warnings"]), (vec!["big slower".into()], &json!([])));

    let (diff, _) = json_of(&sandbox, "diff base.json new --format json --skip 2");
    assert_eq!(
        diff["warnings"][0]["message"],
        "the baseline keeps the options that it was made with (none), and these differ (--skip 2)"
    );
}
