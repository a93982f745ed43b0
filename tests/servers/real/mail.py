"""Runs Dovecot and an SMTP server on loopback. Needs the `email` environment.

Requests: {"from": ADDRESS, "subject": TEXT, "say": TEXT, "file": CONTENT?} mails Nonna. {} only looks.
Each is answered with {"unread": [subjects], "sent": [what the SMTP server took]}.
"""

import email
import email.policy
import grp
import imaplib
import os
import pwd
import subprocess
import tempfile
from email.message import EmailMessage
from email.utils import make_msgid
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from launch import answer, free_port, requests, running

IMAP, SMTP = free_port(), free_port()
# Dovecot refuses to keep mail as root.
USER = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
CONFIG = """
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/log
protocols = imap
listen = 127.0.0.1
ssl = no
first_valid_uid = 1
default_login_user = {user.pw_name}
default_internal_user = {user.pw_name}
default_internal_group = {group}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
}}
"""
OLD_SYNTAX = """
mail_location = maildir:{home}/mail
passdb {{
  driver = static
  args = password=made-up
}}
userdb {{
  driver = static
  args = uid={user.pw_uid} gid={user.pw_gid} home={home}
}}
"""
NEW_SYNTAX = """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
mail_driver = maildir
mail_path = {home}/mail
passdb static {{
  password = made-up
}}
userdb static {{
  fields {{
    uid = {user.pw_uid}
    gid = {user.pw_gid}
    home = {home}
  }}
}}
"""
DOVECOT = "/usr/sbin/dovecot"
SYNTAX = OLD_SYNTAX if subprocess.check_output([DOVECOT, "--version"]).startswith(b"2.3") else NEW_SYNTAX
sent = []


class Sink:
    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        sent.append(
            {
                "to": envelope.rcpt_tos,
                "subject": mail["Subject"],
                "in_reply_to": mail["In-Reply-To"],
                "body": mail.get_body().get_content().strip(),
                "files": [part.get_payload(decode=True).decode() for part in mail.iter_attachments()],
            }
        )
        return "250 OK"


def compose(request):
    mail = EmailMessage(email.policy.SMTP)
    mail["From"], mail["To"], mail["Subject"] = request["from"], "nonna@example.test", request["subject"]
    mail["Message-ID"] = request.get("id") or make_msgid(domain="example.test")
    mail["Date"] = request.get("date", "Sun, 01 Mar 2026 09:00:00 +0000")
    mail.set_content(request["say"])
    if "file" in request:
        mail.add_attachment(request["file"].encode(), "application", "octet-stream", filename="recipe.txt")
    return mail.as_bytes()


def unread(box):
    box.select(readonly=True)
    for number in box.search(None, "UNSEEN")[1][0].split():
        yield email.message_from_bytes(box.fetch(number, "(BODY.PEEK[HEADER])")[1][0][1])["Subject"]


with tempfile.TemporaryDirectory() as home:
    config = Path(home, "dovecot.conf")
    config.write_text(
        (SYNTAX + CONFIG).format(home=home, user=USER, group=grp.getgrgid(USER.pw_gid).gr_name, port=IMAP)
    )
    os.chown(home, USER.pw_uid, USER.pw_gid)
    with running([DOVECOT, "-F", "-c", config], IMAP, user=USER.pw_uid, group=USER.pw_gid, cwd=home):
        Controller(
            Sink(),
            "127.0.0.1",
            SMTP,
            server_hostname="localhost",
            ready_timeout=60,
            auth_require_tls=False,
            authenticator=lambda *_: AuthResult(success=True),
        ).start()
        box = imaplib.IMAP4("127.0.0.1", IMAP)
        box.login("nonna", "made-up")
        for request in requests({"imap": IMAP, "smtp": SMTP}):
            if "say" in request:
                box.append("INBOX", None, None, compose(request))
            answer({"unread": list(unread(box)), "sent": sent})
