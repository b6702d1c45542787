//! Promise 2 over random hosts: no process is a target without evidence or membership.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Evidence {
    Declares,
    Hint,
    None,
}

/// Each command line with its program and its evidence, recorded apart from the code under test.
const LINES: [(&str, &str, Evidence); 13] = [
    (APP, "app.jar", Evidence::Declares),
    ("java|-Dserver.port=8080|Main", "Main", Evidence::Declares),
    (
        "_JAVA_OPTIONS=-Dserver.port=80 ; java|-Dserver.port=8080|Main",
        "Main",
        Evidence::None,
    ),
    (
        "java|-jar|app.jar|--server.port=80|--peer.server.port=8080",
        "app.jar",
        Evidence::None,
    ),
    (
        "node|app.js|--server.port=8080",
        "app.js",
        Evidence::Declares,
    ),
    ("SERVER_PORT=8080 ; node|app.js", "app.js", Evidence::Hint),
    ("node|app.js", "app.js", Evidence::None),
    (
        "bash|deploy.sh|--server.port=8080",
        "deploy.sh",
        Evidence::Declares,
    ),
    (
        "bash|start.sh|--server.port=8080",
        "start.sh",
        Evidence::Declares,
    ),
    ("sh|-c|app --server.port=8080", "inline", Evidence::None),
    ("grep|--server.port=8080", "grep", Evidence::Declares),
    ("docker-proxy", "docker-proxy", Evidence::None),
    ("SERVER_PORT=8080 ; sleep", "sleep", Evidence::Hint),
];

#[derive(Debug)]
struct Fact {
    parent: i32,
    program: &'static str,
    evidence: Evidence,
    listens: bool,
    /// The process that opened its listener.
    opener: i32,
    is_foreign: bool,
}

fn random_host(random: &mut fastrand::Rng) -> (Host, BTreeMap<i32, Fact>) {
    let mut host = Host::new();
    host.add(2, 1, "bash|deploy.sh");
    let mut facts = BTreeMap::new();
    for pid in 3..random.i32(4..20) {
        let (line, program, evidence) = random.choice(LINES).unwrap();
        let openers = facts.iter().filter(|(_, fact): &(_, &Fact)| fact.listens);
        let shared = random
            .choice(Vec::from_iter(openers.map(|(_, fact)| fact.opener)))
            .filter(|_| random.u8(..8) == 0);
        let fact = Fact {
            opener: shared.unwrap_or(pid),
            parent: random.i32(1..pid),
            program,
            evidence,
            listens: shared.is_some() || random.u8(..6) == 0,
            is_foreign: random.u8(..8) == 0,
        };
        host.add_with(pid, fact.parent, line, |process| {
            process.in_other_network = fact.is_foreign
        });
        if let Some(opener) = shared {
            host.share(opener, pid);
        } else if fact.listens {
            host.listen(pid);
        }
        facts.insert(pid, fact);
    }
    (host, facts)
}

fn above(facts: &BTreeMap<i32, Fact>, pid: i32) -> impl Iterator<Item = i32> {
    std::iter::successors(Some(pid), |pid| Some(facts.get(pid)?.parent))
        .skip(1)
        .filter(|&pid| pid > 2)
}

/// Whether it has its listener in common with a declarer, or a declarer's descendant.
fn shares_with_declarer(facts: &BTreeMap<i32, Fact>, pid: i32) -> bool {
    let declares = |pid: i32| facts[&pid].evidence == Evidence::Declares;
    facts.iter().any(|(&other, fact)| {
        other != pid
            && fact.opener == facts[&pid].opener
            && (declares(other) || above(facts, other).any(declares))
    })
}

fn may_be_root(facts: &BTreeMap<i32, Fact>, pid: i32, any: bool) -> bool {
    let fact = &facts[&pid];
    let has_serving_worker = facts.iter().any(|(&other, worker)| {
        worker.listens
            && worker.program == fact.program
            && above(facts, other).any(|master| master == pid)
    });
    match fact.evidence {
        _ if fact.listens && any => true,
        Evidence::Declares => fact.listens || fact.program != "grep",
        Evidence::Hint => fact.listens || has_serving_worker,
        Evidence::None => {
            fact.listens
                && above(facts, pid).any(|parent| facts[&parent].evidence == Evidence::Declares)
        }
    }
}

#[test]
fn every_target_has_evidence_or_a_root_and_every_plain_service_is_a_target() {
    let (mut roots, mut members) = (0, 0);
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (host, facts) = random_host(&mut random);
        let (any, tree) = (random.bool(), random.bool());
        let query = Query {
            ports: [8080].into(),
            any,
            tree,
            ..Query::default()
        };
        let plan = Plan::new(&host.snapshot, &query, Selector::Port(8080));
        assert!(
            plan.targets()
                .all(|target| facts.contains_key(&target.process.id.pid.as_raw())),
            "seed {seed}"
        );
        for (&pid, fact) in &facts {
            let context = format!("seed {seed}, PID {pid}: {}\n{facts:?}", brief(&plan));
            let is_barred = fact.program == "docker-proxy"
                || (!fact.listens && (fact.is_foreign || fact.program == "deploy.sh"));
            let Some(target) = plan.target(identity(pid)) else {
                assert!(
                    is_barred
                        || !fact.listens
                        || (!any
                            && match fact.evidence {
                                Evidence::Declares => false,
                                Evidence::Hint => shares_with_declarer(&facts, pid),
                                Evidence::None => true,
                            }),
                    "{context}"
                );
                continue;
            };
            assert!(
                !is_barred && !plan.spared.contains_key(&identity(pid)),
                "{context}"
            );
            let root = target.root().pid.as_raw();
            if root == pid {
                assert!(may_be_root(&facts, pid, any), "{context}");
                roots += 1;
            } else {
                let is_start_script = |script| {
                    facts[&script].program.ends_with(".sh")
                        && above(&facts, root).any(|parent| parent == script)
                };
                let belongs = tree
                    || fact.listens
                    || fact.program == facts[&root].program
                    || may_be_root(&facts, pid, any);
                assert!(
                    belongs
                        && above(&facts, pid)
                            .any(|parent| parent == root || (tree && is_start_script(parent))),
                    "{context}"
                );
                members += 1;
            }
        }
    }
    assert!(
        roots > 3000 && members > 1000,
        "{roots} roots, {members} members"
    );
}

#[test]
fn among_relays_each_target_of_a_picked_launcher_leads_up_to_its_one_root() {
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut host = Host::new();
        host.add(3, 1, random.choice(["su", "bash|start.sh"]).unwrap());
        for pid in 4..10 {
            let line = random.choice(["su", "sudo", "sh|-c|app", APP]).unwrap();
            host.add(pid, random.i32(3..pid), line);
        }
        let plan = host.plan("--pid 3");
        let context = format!("seed {seed}: {}", brief(&plan));
        assert_eq!(
            (plan.targets().count(), plan.roots().count()),
            (7, 1),
            "{context}"
        );
        for target in plan.targets() {
            let line = std::iter::successors(Some(target), |target| plan.target(target.parent()?));
            let top = line.take(8).last().unwrap();
            assert!(
                top.parent().is_none() && top.process.id == target.root(),
                "{context}"
            );
        }
    }
}
