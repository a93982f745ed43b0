"""github-mcp-server: tools that take a repository, and some that reach past it."""

from standin import serve, tool


@tool
def list_issues(owner, repo, state=None, perPage: int = 30):
    return {"issues": [{"number": 1, "title": f"A bug in {owner}/{repo}"}], "totalCount": 1}


@tool
def get_file_contents(owner, repo, path="/", ref=None, sha=None):
    return f"{owner}/{repo}/{path}"


@tool
def search_issues(query, owner=None, repo=None):
    return {"items": [{"title": "A bug in whichever repository the query names"}]}


@tool
def fork_repository(owner, repo, organization=None):
    return {"url": f"https://example.test/{organization}/{repo}"}


@tool
def sub_issue_write(method, owner, repo, issue_number: int, sub_issue_id: int):
    return {"id": sub_issue_id}


@tool
def get_notification_details(notificationID):
    return {"id": notificationID}


serve()
