//! The hub's questions about the member, for its renders: one object or one list, read as the Bundle's account.

use bytes::Bytes;
use fairlead_proto::{Answer, LARGEST_ANSWER, Read, answer::Outcome, read::Question};
use fairlead_shared::{kube::Path, object::ObjectId};

use crate::member::{Actor, Member, parse_account};

/// Well within the hub's limit on a message, and small enough that keepalives pass between chunks on a slow link.
const CHUNK_BYTES: usize = 256 * 1024;

pub async fn answer(member: &Member, read: Read) -> Vec<Answer> {
    let whole = |outcome| vec![Answer { id: read.id, outcome, more: false }];
    match look(member, &read).await {
        Ok(Some(found)) if found.len() > LARGEST_ANSWER => whole(Some(Outcome::Failure(format!(
            "the answer has {} bytes; the limit is {LARGEST_ANSWER}",
            found.len()
        )))),
        Ok(Some(found)) if found.len() > CHUNK_BYTES => {
            let chunk =
                |chunk| Answer { id: read.id, outcome: Some(Outcome::Found(found.slice_ref(chunk))), more: true };
            found.chunks(CHUNK_BYTES).map(chunk).chain(whole(Some(Outcome::Found(Bytes::new())))).collect()
        }
        Ok(found) => whole(found.map(Outcome::Found)),
        Err(failure) => whole(Some(Outcome::Failure(failure))),
    }
}

async fn look(member: &Member, read: &Read) -> Result<Option<Bytes>, String> {
    let question = read.question.as_ref().ok_or("the agent is too old for this question")?;
    let account = read.service_account.as_deref().map(parse_account).transpose()?;
    let actor = Actor::new(member, account.as_ref());
    let kube = actor.kube().await.map_err(|failure| failure.message)?;
    match question {
        Question::Path(path) => kube.read(&checked(path, member)?).await.map_err(|error| error.to_string()),
        Question::Release(release) => {
            let (namespace, name) = release.split_once('/').ok_or("that is not a release")?;
            Ok(member.releases.is_installed(namespace, name).await.map_err(|error| error.to_string())?.then(Bytes::new))
        }
    }
}

/// The path is built again from its parts, so it can name no subresource and carry no query.
fn checked(path: &str, member: &Member) -> Result<Path, String> {
    let decoded: Vec<_> =
        path.split('/').skip(1).map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy()).collect();
    let parts: Vec<&str> = decoded.iter().map(|part| &**part).collect();
    let refused = || format!("{path} is neither an object nor a list");
    let (api_version, rest) = match &parts[..] {
        _ if parts.iter().any(|part| ["", ".", ".."].contains(part) || part.contains('/')) => return Err(refused()),
        ["api", version, rest @ ..] => (version.to_string(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return Err(refused()),
    };
    let (namespace, plural, name) = match *rest {
        ["namespaces", namespace, plural] => (namespace, plural, None),
        ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
        [plural] => ("", plural, None),
        [plural, name] => ("", plural, Some(name)),
        _ => return Err(refused()),
    };
    if ["watch", "proxy"].contains(&plural) {
        return Err(refused());
    } else if api_version == "v1" && plural == "secrets" {
        // A list that would have the agent's own in it is as forbidden as they are.
        let own = &member.rights.namespace;
        let name = name.unwrap_or(super::IDENTITY_SECRET);
        member.rights.guard(&ObjectId::new(
            "v1",
            "Secret",
            if namespace.is_empty() { own } else { namespace },
            name,
        ))?;
    }
    Ok(name.into_iter().fold(Path::collection(&api_version, plural, namespace), Path::join))
}
