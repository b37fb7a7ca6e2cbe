package policy

import (
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// customerZones are domains in which a provider's customers get a label of their own. The public suffix list
// has most of them, but cannot be asked what lies below a domain, so it would miss *.amazonaws.com.
var customerZones = [...]string{
	"s3.amazonaws.com", "s3-*.amazonaws.com", "s3.*.amazonaws.com", "s3-website.*.amazonaws.com", "s3.dualstack.*.amazonaws.com",
	"execute-api.*.amazonaws.com", "elb.*.amazonaws.com", "*.elb.amazonaws.com", "dkr.ecr.*.amazonaws.com",
	"*.compute.amazonaws.com", "compute-1.amazonaws.com", "s3.*.amazonaws.com.cn", "lambda-url.*.on.aws",
	"*.core.windows.net", "servicebus.windows.net", "database.windows.net", "*.cloudapp.azure.com", "openai.azure.com",
	"vault.azure.net", "azurecr.io", "*.azurecontainerapps.io", "sharepoint.com", "visualstudio.com",
	"storage.googleapis.com", "bc.googleusercontent.com", "firebaseio.com", "oss-*.aliyuncs.com", "cos.*.myqcloud.com",
	"r2.cloudflarestorage.com", "*.digitaloceanspaces.com", "*.linodeobjects.com", "s3.*.backblazeb2.com", "s3.*.wasabisys.com",
	"*.ssl.fastly.net", "*.customer-oci.com", "app.github.dev", "atlassian.net", "jfrog.io", "ingest.sentry.io", "ingest.*.sentry.io",
}

// SpansSharedHosting reports whether the rule is a wildcard that matches names
// which anyone can get, such as *.github.io or *.amazonaws.com.
func (r Rule) SpansSharedHosting() bool {
	domain := r.pattern.name
	if s, found := starIn(domain); found {
		domain = s.domain
	} else if r.pattern.kind != matchSubdomains {
		return false
	}
	if isSuffix, icann := isPublicSuffix(domain); isSuffix {
		return !icann && strings.Contains(domain, ".")
	}
	return slices.ContainsFunc(customerZones[:], r.pattern.variesIn)
}

// variesIn reports whether p matches more than one of the labels directly below zone.
func (p pattern) variesIn(zone string) bool {
	below, _, agreed := alignLabels(p.name, zone, labelsOverlap)
	if below == "" {
		return agreed && p.kind == matchSubdomains
	}
	return strings.Contains(below[strings.LastIndexByte(below, '.')+1:], "*")
}

func isPublicSuffix(domain string) (isSuffix, icann bool) {
	// Asking about a name below the domain also finds wildcard entries, such as *.ck.
	suffix, icann := publicsuffix.PublicSuffix("any-name." + domain)
	return len(suffix) >= len(domain), icann
}
