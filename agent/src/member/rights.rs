//! What a Work may do: whose account it acts as, and what of the agent's own it can never touch.

use std::str::FromStr;

use fairlead_shared::{
    api::ServiceAccountRef,
    kube::Kube,
    object::{NAMESPACE, ObjectId, SECRET},
};
use k8s_openapi::api::core::v1::ServiceAccount;
use tokio::sync::OnceCell;

use crate::{app::LEASE, apply::Failure, link::IDENTITY_SECRET, record};

#[derive(Clone)]
pub struct Rights {
    pub namespace: String,
    default: Option<ServiceAccountRef>,
    allowed: Vec<AccountPattern>,
}

/// `namespace/name`, where either part may be `*`.
#[derive(Clone, Debug)]
pub struct AccountPattern(ServiceAccountRef);

pub fn parse_account(text: &str) -> Result<ServiceAccountRef, &'static str> {
    let parts = text.trim().split_once('/').filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
    parts
        .map(|(namespace, name)| ServiceAccountRef { namespace: namespace.into(), name: name.into() })
        .ok_or("give NAMESPACE/NAME")
}

impl FromStr for AccountPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_account(text).map(Self)
    }
}

impl AccountPattern {
    fn matches(&self, account: &ServiceAccountRef) -> bool {
        let fits = |pattern: &str, text: &str| pattern == "*" || pattern == text;
        fits(&self.0.namespace, &account.namespace) && fits(&self.0.name, &account.name)
    }
}

impl Rights {
    pub fn new(namespace: &str, default: Option<ServiceAccountRef>, allowed: Vec<AccountPattern>) -> Self {
        Self { namespace: namespace.into(), default, allowed }
    }

    pub fn is_own_namespace(&self, id: &ObjectId) -> bool {
        id.is(NAMESPACE) && id.name == self.namespace
    }

    /// The account for a Bundle that names `wanted`. `None` is the agent's own.
    pub fn account(&self, wanted: Option<&ServiceAccountRef>) -> Result<Option<ServiceAccountRef>, String> {
        let account = wanted.or(self.default.as_ref());
        let is_listed = |account| self.allowed.iter().any(|pattern| pattern.matches(account));
        match account {
            _ if self.allowed.is_empty() => Ok(account.cloned()),
            Some(account) if Some(account) == self.default.as_ref() || is_listed(account) => Ok(Some(account.clone())),
            Some(account) => Err(format!("serviceAccount {account} is not in this agent's --allowed-service-accounts")),
            None => Err("this agent has --allowed-service-accounts, so the Bundle must name a serviceAccount".into()),
        }
    }

    /// Refuses the agent's key, records and Lease, whatever rights the Work has.
    pub fn guard(&self, id: &ObjectId) -> Result<(), String> {
        let is_state =
            |name: &str| name == IDENTITY_SECRET || record::OWN_PREFIXES.iter().any(|own| name.starts_with(own));
        let is_own = id.is(SECRET) && is_state(&id.name) || id.is(("coordination.k8s.io", "Lease")) && id.name == LEASE;
        if is_own && id.namespace == self.namespace {
            Err(format!("{id} is the agent's own, and no Bundle may use it"))
        } else {
            Ok(())
        }
    }
}

/// A Work's access to the API server for one pass.
pub struct Actor<'a> {
    member: &'a super::Member,
    account: Result<Option<ServiceAccountRef>, String>,
    kube: OnceCell<Result<Kube, Failure>>,
}

impl<'a> Actor<'a> {
    pub fn new(member: &'a super::Member, wanted: Option<&ServiceAccountRef>) -> Self {
        Self { member, account: member.rights.account(wanted), kube: OnceCell::new() }
    }

    pub fn is_agent(&self) -> bool {
        self.account == Ok(None)
    }

    /// The API server lets us act as an account that has been deleted, so its existence is checked here. A pass that
    /// makes no request does not pay for that.
    pub async fn kube(&self) -> Result<&Kube, Failure> {
        self.member.check_lease().map_err(Failure::passing)?;
        let own = &self.member.kube;
        let check = async || {
            let Some(account) = self.account.clone().map_err(Failure::lasting)? else { return Ok(own.clone()) };
            match own.get::<ServiceAccount>(&account.namespace, &account.name).await {
                Ok(Some(_)) => {}
                Ok(None) => return Err(Failure::passing(format!("serviceAccount {account} does not exist"))),
                Err(error) => return Err(Failure::passing(format!("cannot read serviceAccount {account}: {error}"))),
            }
            let user = format!("system:serviceaccount:{}:{}", account.namespace, account.name);
            own.impersonating(&user).map_err(|_| Failure::lasting(format!("{account} is not an account's name")))
        };
        self.kube.get_or_init(check).await.as_ref().map_err(Clone::clone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn account(default: Option<&str>, allowed: &[&str], wanted: Option<&str>) -> Result<Option<String>, ()> {
        let parse = |text| parse_account(text).unwrap();
        let rights =
            Rights::new("agent", default.map(parse), allowed.iter().map(|text| text.parse().unwrap()).collect());
        rights.account(wanted.map(parse).as_ref()).map(|account| account.map(|it| it.to_string())).map_err(drop)
    }

    #[test]
    fn a_list_of_allowed_accounts_leaves_no_way_to_the_agents_own() {
        assert_eq!(account(None, &[], None), Ok(None));
        assert_eq!(account(None, &["shop/*"], None), Err(()));
        assert_eq!(account(Some("a/b"), &["shop/*"], None), Ok(Some("a/b".into())));
        assert_eq!(account(Some("a/b"), &["shop/*"], Some("shop/x")), Ok(Some("shop/x".into())));
        assert_eq!(account(Some("a/b"), &["shop/*", "*/deployer"], Some("bank/x")), Err(()));
    }
}
