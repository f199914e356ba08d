//! The model, for a person. Each page ends with the command that goes one level deeper.

use fairlead_shared::{
    api::{ApprovalKind, Awaiting, Counts, DUPLICATED, READY, Report, StageStatus, State, condition},
    text::count,
};

use crate::{
    drift,
    fleet::{
        Member, Why,
        kept::Kept,
        summary::{Overview, Repo, Standing, Summary, approval, tally},
    },
    labels,
    output::{self, Page, Tone},
    why,
};

/// With more than this, rows that are alike are merged, or those that are well are left out.
const ROWS: usize = 15;

#[derive(Clone, Copy)]
pub struct Layout {
    pub all: bool,
    pub wide: bool,
    /// False if the Works have not been read.
    pub knows_kept: bool,
}

fn revision(revision: Option<u32>) -> String {
    revision.map_or("-".into(), |revision| revision.to_string())
}

fn awaits(page: &mut Page, whose: &str, awaiting: &Awaiting) {
    let names = match awaiting.kind {
        ApprovalKind::Stage => count(awaiting.names.total as usize, "cluster"),
        ApprovalKind::Removal => output::lines(&awaiting.names, Clone::clone).join(", "),
    };
    page.gap().line(Tone::Doubtful, 0, &format!("{whose}: {} ({names})", awaiting.message));
    page.verbatim(Tone::Strong, 2, &approval(whose, awaiting));
}

impl Layout {
    /// The rows to show of a list that is worst first, and a line for the rest.
    fn cut<T>(self, rows: &[T], is_well: impl Fn(&T) -> bool) -> (&[T], Option<String>) {
        let unwell = rows.iter().take_while(|row| !is_well(row)).count();
        let shown = if self.all || rows.len() <= ROWS { rows.len() } else { unwell.min(2 * ROWS) };
        let state = if shown >= unwell { " that are Ready" } else { "" };
        let rest = format!("{}{}{state}: --all lists them", if shown > 0 { "and " } else { "" }, rows.len() - shown);
        (&rows[..shown], (shown < rows.len()).then_some(rest))
    }

    pub fn overview(self, overview: &Overview, workspace: &str, is_filtered: bool) -> Page {
        let Overview { clusters, bundles, git_repos, kept } = overview;
        if bundles.is_empty() && git_repos.is_empty() {
            return Page::of(&match (is_filtered, clusters) {
                (true, _) => "No Bundle matches.".into(),
                (_, 0) => format!("No clusters or Bundles in namespace {workspace}. `hubctl join` adds a cluster."),
                _ => format!("No Bundles in namespace {workspace}. `hubctl apply` makes one."),
            });
        }
        let (mut page, ready) = (Page::default(), bundles.iter().filter(|bundle| bundle.state == READY).count());
        let whole = format!("{ready} of {} Ready, on {}", count(bundles.len(), "Bundle"), count(*clusters, "cluster"));
        page.line(Tone::Strong, 0, &whole);

        let states: Vec<_> =
            State::BY_URGENCY.into_iter().filter(|state| self.wide && *state != State::Ready).collect();
        let titles: Vec<_> = states.iter().map(|state| state.to_string().to_uppercase()).collect();
        let header: Vec<_> = ["BUNDLE", "REV", "READY", "STATE"]
            .into_iter()
            .chain(titles.iter().map(|it| &**it))
            .chain(["MESSAGE"])
            .collect();
        let row = |Summary { name, state, message, clusters, revision: number, .. }: &Summary| {
            let first = [name.to_string(), revision(*number), clusters.fraction(), state.clone()];
            let message = if state == READY { String::new() } else { message.clone() };
            first
                .into_iter()
                .chain(states.iter().map(|state| clusters.of(*state).to_string()))
                .chain([message])
                .collect()
        };
        self.list(&mut page, &header, bundles, |bundle| bundle.state == READY, row);
        let row = |Repo { name, state, message, status }: &Repo| {
            let message = if state == READY { String::new() } else { message.clone() };
            vec![
                name.clone(),
                status.commit.chars().take(7).collect(),
                status.bundles.fraction(),
                state.clone(),
                message,
            ]
        };
        self.list(
            &mut page,
            &["GITREPO", "COMMIT", "READY", "STATE", "MESSAGE"],
            git_repos,
            |it| it.state == READY,
            row,
        );

        for Repo { name, status, .. } in git_repos {
            if status.errors.total > 1 {
                page.gap().line(Tone::Bad, 0, &format!("GitRepo {name}:"));
                output::lines(&status.errors, ToString::to_string)
                    .iter()
                    .for_each(|it| _ = page.line(Tone::Plain, 2, it));
            }
            status.awaiting.iter().for_each(|awaiting| awaits(&mut page, &format!("gitrepo {name}"), awaiting));
        }
        bundles.iter().for_each(|it| it.awaiting.iter().for_each(|awaiting| awaits(&mut page, &it.name, awaiting)));
        self.kept(&mut page, kept);
        if let Some(worst) = bundles.first().filter(|bundle| bundle.state != READY) {
            page.gap().verbatim(Tone::Faint, 0, &format!("More: hubctl status {}", worst.name));
        }
        page
    }

    fn kept(self, page: &mut Page, kept: &[Kept]) {
        if !kept.is_empty() {
            page.gap().line(Tone::Strong, 0, "No longer in their Bundles, and left in place:");
        }
        let shown = if self.all { kept.len() } else { kept.len().min(ROWS) };
        for Kept { bundle, what, clusters } in &kept[..shown] {
            page.line(Tone::Plain, 2, &format!("{bundle} on {}: {what}", output::some(clusters)));
        }
        if shown < kept.len() {
            page.line(Tone::Faint, 2, &format!("and {} more: --all lists them", kept.len() - shown));
        } else if !self.knows_kept {
            page.gap().line(Tone::Faint, 0, "In a fleet this large, --all also lists what pruning has left in place");
        }
    }

    fn list<T>(
        self,
        page: &mut Page,
        header: &[&str],
        all: &[T],
        is_well: impl Fn(&T) -> bool,
        row: impl Fn(&T) -> Vec<String>,
    ) {
        let (shown, rest) = self.cut(all, is_well);
        if !shown.is_empty() {
            page.table(header, shown.iter().map(row));
        }
        rest.iter().for_each(|rest| _ = page.line(Tone::Faint, 0, rest));
    }

    pub fn bundle(self, summary: &Summary, placements: &[Standing], kept: &[Kept]) -> Page {
        let (mut page, Summary { name, state, clusters, message, .. }) = (Page::default(), summary);
        let title = format!(
            "Bundle {name}: {state}, revision {}, {} clusters Ready",
            revision(summary.revision),
            clusters.fraction()
        );
        page.line(Tone::of(state), 0, &title);
        let is_its_own = summary.has_own_state();
        if is_its_own {
            page.line(Tone::Plain, 2, message);
        }
        let once = |mut row: Vec<String>| {
            row.last_mut()
                .filter(|last| is_its_own && *last == message)
                .into_iter()
                .for_each(|it| *it = "as above".into());
            row
        };
        if placements.len() > ROWS && state != READY {
            page.line(Tone::Plain, 2, &tally(clusters));
        }
        if summary.stages.iter().any(|stage| stage.name.is_some()) && state != READY {
            let row = |StageStatus { name, clusters, updated, ready, waiting }: &StageStatus| {
                let (name, waiting) =
                    (name.as_deref().unwrap_or("(the rest)"), waiting.as_ref().map_or("", |it| &it.message));
                vec![name.into(), format!("{updated}/{clusters}"), format!("{ready}/{clusters}"), waiting.into()]
            };
            page.table(&["STAGE", "UPDATED", "READY", "WAITING"], summary.stages.iter().map(row).map(once));
        }
        let mut alike: Vec<(&Standing, usize)> = Vec::new();
        for placement in placements {
            let kind = |it: &Standing| (it.report.state, it.report.reason.clone(), it.report.revision);
            let merges = !self.all && placements.len() > ROWS;
            match alike.iter_mut().filter(|_| merges).find(|(first, _)| kind(first) == kind(placement)) {
                Some((_, others)) => *others += 1,
                None => alike.push((placement, 0)),
            }
        }
        let title = |(first, others): &(&Standing, usize)| match others {
            0 => first.cluster.to_string(),
            others => format!("{} +{others}", first.cluster),
        };
        if !alike.is_empty() {
            page.table(&self.header("CLUSTER"), alike.iter().map(|it| once(self.row(title(it), &it.0.report))));
        }
        if alike.len() < placements.len() {
            page.line(Tone::Faint, 0, "A row with + stands for clusters that are alike: --all lists each");
        }
        summary.awaiting.iter().for_each(|awaiting| awaits(&mut page, name, awaiting));
        self.kept(&mut page, kept);
        more(&mut page, placements);
        page
    }

    pub fn cluster(
        self,
        Member { name, cluster, facts }: &Member,
        counts: &Counts,
        placements: &[Standing],
        kept: &[Kept],
    ) -> Page {
        let (mut page, status) = (Page::default(), cluster.status.clone().unwrap_or_default());
        let state = if cluster.offline().is_some() { "Offline" } else { "Online" };
        page.line(Tone::of(state), 0, &format!("Cluster {name}: {state}, {} Bundles Ready", counts.fraction()));
        let known = [
            ("Kubernetes", status.kubernetes_version),
            ("agent", status.agent_version),
            ("labels", labels::list(&facts.labels)),
        ];
        let known: Vec<_> =
            known.iter().filter(|(_, it)| !it.is_empty()).map(|(what, it)| format!("{what} {it}")).collect();
        page.line(Tone::Plain, 2, &known.join("; "));
        let notes = [
            cluster.offline().map(|(_, message)| message.to_owned()),
            condition(&status.conditions, DUPLICATED).map(|duplicated| duplicated.message.clone()),
            cluster.spec.paused.then(|| format!("it is paused: `hubctl resume cluster {name}` ends that")),
            (!status.orphans.is_empty()).then(|| format!("it has orphans: see `hubctl cluster orphans {name}`")),
        ];
        notes.iter().flatten().for_each(|note| _ = page.line(Tone::Doubtful, 2, note));
        let row = |it: &Standing| self.row(it.bundle.to_string(), &it.report);
        self.list(&mut page, &self.header("BUNDLE"), placements, |it| it.report.state == State::Ready, row);
        self.kept(&mut page, kept);
        more(&mut page, placements);
        page
    }

    fn header(self, first: &str) -> Vec<&str> {
        let wide = ["AVAILABLE", "REPAIRS", "REASON"].into_iter().filter(|_| self.wide);
        [first, "STATE", "REV"].into_iter().chain(wide).chain(["MESSAGE"]).collect()
    }

    fn row(self, title: String, report: &Report) -> Vec<String> {
        let available = format!("{}/{}", report.objects.available, report.objects.total);
        let wide = [available, report.repairs.to_string(), report.reason.clone()].into_iter().filter(|_| self.wide);
        [title, report.state.to_string(), revision(report.revision)]
            .into_iter()
            .chain(wide)
            .chain([report.message.clone()])
            .collect()
    }
}

fn more(page: &mut Page, placements: &[Standing]) {
    if let Some(Standing { bundle, cluster, .. }) = placements.first().filter(|it| it.report.state != State::Ready) {
        page.gap().verbatim(Tone::Faint, 0, &format!("More: hubctl status {bundle} --cluster {cluster}"));
    }
}

pub fn placement(place: &str, why: &Why, standing: Option<&Standing>) -> Page {
    let mut page = Page::default();
    let next = why
        .next
        .clone()
        .filter(|next| !next.ends_with(&place.replace(" on ", " --cluster ")) || !next.starts_with("hubctl status"));
    why::write(&mut page, place, &Why { next, ..why.clone() });
    let Some(report) = standing.map(|standing| &standing.report).filter(|report| report.revision.is_some()) else {
        return page;
    };
    let (available, all) = (report.objects.available, count(report.objects.total as usize, "object"));
    let repairs = count(report.repairs as usize, "repair");
    let title = if report.state == State::Offline { "When last seen, revision" } else { "Revision" };
    page.gap().line(
        Tone::Plain,
        0,
        &format!("{title} {}: {available} of {all} available, {repairs}", revision(report.revision)),
    );
    for component in &report.components {
        page.gap().line(
            Tone::of(&component.state.to_string()),
            0,
            &format!("Component {}: {}", component.name, component.state),
        );
        for object in report.attention.first.iter().filter(|object| object.component == component.name) {
            page.line(Tone::Strong, 2, &object.id.to_string());
            if object.drift.is_empty() || object.held_until.is_some() {
                page.line(Tone::Plain, 4, &object.message);
            }
            object.drift.first.iter().for_each(|it| drift::field(&mut page, 4, it));
            object
                .drift
                .rest()
                .iter()
                .for_each(|rest| _ = page.line(Tone::Faint, 4, &format!("and {rest} more fields")));
        }
    }
    report.attention.rest().iter().for_each(|rest| _ = page.line(Tone::Faint, 2, &format!("and {rest} more objects")));
    for (title, listing) in
        [("To be pruned", &report.pruning), ("Kept", &report.kept)].into_iter().filter(|it| !it.1.is_empty())
    {
        page.gap().line(Tone::Strong, 0, title);
        output::lines(listing, |it| format!("{}: {}", it.id, it.message))
            .iter()
            .for_each(|it| _ = page.line(Tone::Plain, 2, it));
    }
    if !report.taken_over.is_empty() {
        page.gap().line(Tone::Strong, 0, "Taken over, and so by default never deleted");
        for line in output::lines(&report.taken_over, ToString::to_string) {
            page.line(Tone::Plain, 2, &line);
        }
    }
    if let Some(repair) = &report.last_repair {
        drift::field(page.gap().line(Tone::Strong, 0, &format!("Last repair: {}", repair.id)), 2, &repair.drift);
    }
    page
}
