package source

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/plugins/capi-operator/internal/release"
)

const (
	publicGitHub = "github.com"
	// candidates is how many of the newest releases are tried for one whose contract can be installed.
	candidates = 5
)

// releasePath takes clusterctl's form, releases/TAG/FILE, and those that GitHub's own pages link to.
var releasePath = regexp.MustCompile(`^/([^/]+/[^/]+)/releases(?:/(?:download/|tag/)?([^/]+)(?:/download)?(?:/([^/]+))?)?/?$`)

type gitHub struct {
	Client
	web, api  string
	tag, file string
}

func (c Client) gitHub(u *url.URL) (Source, error) {
	parts := releasePath.FindStringSubmatch(u.EscapedPath())
	if parts == nil {
		return nil, fmt.Errorf("it is not of the form https://%s/OWNER/REPOSITORY/releases/latest/FILE", u.Host)
	}
	api := "https://" + u.Host + "/api/v3"
	if u.Host == publicGitHub {
		api = "https://api.github.com"
	}
	return gitHub{c, "https://" + u.Host + "/" + parts[1], api + "/repos/" + parts[1], parts[2], cmp.Or(parts[3], c.DefaultFile)}, nil
}

// Versions puts stable releases before pre-releases, and leaves out those that lack the files.
func (g gitHub) Versions() ([]string, error) {
	if release.IsVersion(g.tag) {
		return []string{g.tag}, nil
	}
	body, err := g.ask("/releases?per_page=100", "application/vnd.github+json")
	if err != nil {
		return nil, err
	}
	var stable, early []string
	for _, entry := range gjson.ParseBytes(body).Array() {
		tag := entry.Get("tag_name").Str
		switch version, err := release.ParseVersion(tag); {
		case err != nil || entry.Get("draft").Bool() || assetID(entry, metadataFile) == "" || assetID(entry, g.file) == "":
		case len(version.Pre) > 0 || entry.Get("prerelease").Bool():
			early = append(early, tag)
		default:
			stable = append(stable, tag)
		}
	}
	newestFirst := func(a, b string) int { return release.Compare(b, a) }
	slices.SortFunc(stable, newestFirst)
	slices.SortFunc(early, newestFirst)
	versions := slices.Concat(stable, early)
	if len(versions) == 0 {
		return nil, fmt.Errorf("%s has no release with %s and %s", g.web, metadataFile, g.file)
	}
	return versions[:min(len(versions), candidates)], nil
}

func assetID(entry gjson.Result, file string) string {
	for _, asset := range entry.Get("assets").Array() {
		if asset.Get("name").Str == file {
			return asset.Get("id").Raw
		}
	}
	return ""
}

// Download uses a token if there is one. Otherwise it takes the public links, which count against no API rate limit.
func (g gitHub) Download(version string) (Files, error) {
	tag := url.PathEscape(version)
	if g.secret("github-token") == "" {
		return both(g.file, func(file string) ([]byte, error) { return g.public(g.web + "/releases/download/" + tag + "/" + file) })
	}
	entry, err := g.ask("/releases/tags/"+tag, "application/vnd.github+json")
	if err != nil {
		return Files{}, err
	}
	return both(g.file, func(file string) ([]byte, error) {
		id := assetID(gjson.ParseBytes(entry), file)
		if id == "" {
			return nil, fmt.Errorf("release %s of %s has no file %s", version, g.web, file)
		}
		return g.ask("/releases/assets/"+id, "application/octet-stream")
	})
}

// public refuses a web page, which is how a server that needs a sign-in answers.
func (g gitHub) public(link string) ([]byte, error) {
	body, err := g.get(link, nil)
	if err == nil && bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		return nil, fmt.Errorf("%s gives a web page and not the file; if the server needs a sign-in, put a github-token in the config Secret", link)
	}
	return body, g.advise(err)
}

func (g gitHub) ask(path, accept string) ([]byte, error) {
	h := bearer(g.secret("github-token"))
	h["Accept"] = []string{accept}
	body, err := g.get(g.api+path, h)
	return body, g.advise(err)
}

func (g gitHub) advise(err error) error {
	switch status, hasToken := statusOf(err), g.secret("github-token") != ""; {
	case status == 401 && hasToken:
		return errors.Join(ErrBadGitHubToken, err)
	case (status == 403 || status == 429) && !hasToken:
		return fmt.Errorf("%w; a github-token in the provider's config Secret raises GitHub's rate limit", err)
	case status == 404 && !hasToken:
		return fmt.Errorf("%w; check the version, and for a private repository put a github-token in the config Secret", err)
	}
	return err
}
