//! The resolver's packets.

use std::net::Ipv4Addr;

use simple_dns::{CLASS, Packet, PacketFlag, Question, ResourceRecord, TYPE, rdata::RData};

/// Clients are asked not to keep an answer, because it is a lookup that opens a name's ports.
const TIME_TO_LIVE: u32 = 0;

pub struct Query<'a> {
    id: u16,
    question: Question<'a>,
}

impl<'a> Query<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let packet = Packet::parse(bytes).ok()?;
        Some(Self {
            id: packet.id(),
            question: packet.questions.into_iter().next()?,
        })
    }

    /// The name in lower case, if it is a host's name and its IPv4 address is asked for.
    pub fn name_to_resolve(&self) -> Option<String> {
        let name = self.question.qname.to_string().to_ascii_lowercase();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let is_host_name = !name.is_empty() && name.bytes().all(is_allowed);
        (is_host_name && self.question.qtype == TYPE::A.into()).then_some(name)
    }

    /// With no address, the reply says that the name has no record of that type.
    pub fn reply(self, address: Option<Ipv4Addr>) -> Option<Vec<u8>> {
        let mut reply = Packet::new_reply(self.id);
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        if let Some(address) = address {
            let name = self.question.qname.clone();
            let data = RData::A(address.into());
            let record = ResourceRecord::new(name, CLASS::IN, TIME_TO_LIVE, data);
            reply.answers.push(record);
        }
        reply.questions.push(self.question);
        reply.build_bytes_vec_compressed().ok()
    }
}

#[cfg(test)]
mod tests {
    use simple_dns::Name;

    use super::*;

    fn name_to_resolve(name: &str, kind: TYPE) -> Option<String> {
        let mut packet = Packet::new_query(7);
        let name = Name::new_unchecked(name);
        let question = Question::new(name, kind.into(), CLASS::IN.into(), false);
        packet.questions.push(question);
        Query::parse(&packet.build_bytes_vec().unwrap())?.name_to_resolve()
    }

    #[test]
    fn only_the_ipv4_address_of_a_host_name_is_resolved() {
        let name = name_to_resolve("Mail.Example.test", TYPE::A);
        assert_eq!(name.unwrap(), "mail.example.test");
        assert_eq!(name_to_resolve("example.test", TYPE::AAAA), None);
        assert_eq!(name_to_resolve("a:1 b\r\n.test", TYPE::A), None);
        assert!(Query::parse(b"junk").is_none());
    }
}
