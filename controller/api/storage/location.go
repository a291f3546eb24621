package storage

import (
	"errors"
	"net/url"
	"slices"
)

// Location is where an artifact lies. One of its stores is set, or none.
type Location struct {
	// ArchiveLogs has a meaning only in a template's archiveLocation.
	ArchiveLogs *bool        `json:"archiveLogs,omitempty"`
	S3          *S3          `json:"s3,omitempty"`
	Git         *Git         `json:"git,omitempty"`
	HTTP        *HTTP        `json:"http,omitempty"`
	Artifactory *Artifactory `json:"artifactory,omitempty"`
	HDFS        *HDFS        `json:"hdfs,omitempty"`
	Raw         *Raw         `json:"raw,omitempty"`
	OSS         *OSS         `json:"oss,omitempty"`
	GCS         *GCS         `json:"gcs,omitempty"`
	Azure       *Azure       `json:"azure,omitempty"`
	Plugin      *Plugin      `json:"plugin,omitempty"`
}

// ErrNoRepository is why a location that is not complete cannot be used.
var ErrNoRepository = errors.New("it needs an artifact repository, and none is configured")

// Complete reports whether the location needs no repository. l may be nil.
func (l *Location) Complete() bool {
	switch {
	case l == nil:
		return false
	case l.S3 != nil:
		return l.S3.Endpoint != "" && l.S3.Bucket != "" && l.S3.Key != ""
	case l.GCS != nil:
		return l.GCS.Bucket != "" && l.GCS.Key != ""
	case l.Azure != nil:
		return l.Azure.Endpoint != "" && l.Azure.Container != "" && l.Azure.Blob != ""
	case l.OSS != nil:
		return l.OSS.Endpoint != "" && l.OSS.Bucket != "" && l.OSS.Key != ""
	case l.HDFS != nil:
		return len(l.HDFS.Addresses) > 0
	case l.Artifactory != nil:
		return l.Artifactory.URL != "" && l.Artifactory.UsernameSecret != nil
	case l.HTTP != nil:
		return l.HTTP.URL != ""
	case l.Git != nil:
		return l.Git.Repo != ""
	case l.Raw != nil:
		return true
	case l.Plugin != nil:
		return l.Plugin.Name != "" && l.Plugin.Configuration != "" && l.Plugin.Key != ""
	}
	return false
}

// HasStore reports whether the location can serve as a repository. l may be nil.
// A plugin can do so without a configuration, although an artifact that has none is key-only.
func (l *Location) HasStore() bool {
	return l.Complete() || l != nil && l.Plugin != nil && l.Plugin.Name != ""
}

// ByPlugin reports whether a plugin reaches the location. As in Argo, any other store that is set comes first.
func (l *Location) ByPlugin() bool {
	return l.Plugin != nil && *l == Location{ArchiveLogs: l.ArchiveLogs, Plugin: l.Plugin}
}

// Given reports whether the location is complete, or at least has a key.
func (l *Location) Given() bool { return l.Complete() || l.Key() != "" }

// Key returns the place within the store. That of a URL is its path. Git and raw have none.
func (l *Location) Key() string {
	switch {
	case l.S3 != nil:
		return l.S3.Key
	case l.GCS != nil:
		return l.GCS.Key
	case l.Azure != nil:
		return l.Azure.Blob
	case l.OSS != nil:
		return l.OSS.Key
	case l.HDFS != nil:
		return l.HDFS.Path
	case l.Artifactory != nil:
		return pathOf(l.Artifactory.URL)
	case l.HTTP != nil:
		return pathOf(l.HTTP.URL)
	case l.Plugin != nil:
		return l.Plugin.Key
	}
	return ""
}

func pathOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Path
}

// At returns the location of another key in the same store.
func (l *Location) At(key string) (at Location, err error) {
	switch {
	case l.S3 != nil:
		at.S3 = &S3{l.S3.S3Bucket, key}
	case l.GCS != nil:
		at.GCS = &GCS{l.GCS.GCSBucket, key}
	case l.Azure != nil:
		at.Azure = &Azure{l.Azure.AzureContainer, key}
	case l.OSS != nil:
		at.OSS = &OSS{l.OSS.OSSBucket, key}
	case l.HDFS != nil:
		at.HDFS = &HDFS{l.HDFS.HDFSCluster, key, l.HDFS.Force}
	case l.Artifactory != nil:
		at.Artifactory = new(*l.Artifactory)
		at.Artifactory.URL, err = withPath(l.Artifactory.URL, key)
	case l.HTTP != nil:
		at.HTTP = new(*l.HTTP)
		at.HTTP.URL, err = withPath(l.HTTP.URL, key)
	case l.Plugin != nil:
		at.Plugin = new(*l.Plugin)
		at.Plugin.Key = key
	default:
		err = errors.New("git and raw artifacts have no key")
	}
	return at, err
}

func withPath(address, path string) (string, error) {
	u, err := url.Parse(address)
	if err != nil {
		return "", err
	}
	u.Path, u.RawPath = path, ""
	return u.String(), nil
}

// KeyOnly returns what status records of a location in the workflow's repository.
func (l *Location) KeyOnly() Location {
	switch key := l.Key(); {
	case l.S3 != nil:
		return Location{S3: &S3{Key: key}}
	case l.GCS != nil:
		return Location{GCS: &GCS{Key: key}}
	case l.Azure != nil:
		return Location{Azure: &Azure{Blob: key}}
	case l.OSS != nil:
		return Location{OSS: &OSS{Key: key}}
	case l.HDFS != nil:
		return Location{HDFS: &HDFS{Path: key}}
	case l.Artifactory != nil:
		return Location{Artifactory: &Artifactory{URL: (&url.URL{Path: key}).String()}}
	case l.Plugin != nil:
		return Location{Plugin: &Plugin{Key: key}}
	}
	return *l
}

// Within returns the location if it is complete, and otherwise its key in the store of base, which may be nil.
func (l *Location) Within(base *Location) (Location, error) {
	switch {
	case l.Complete():
		return *l, nil
	case !base.HasStore():
		return Location{}, ErrNoRepository
	}
	return base.At(l.Key())
}

// Secrets returns the keys of Secrets that it takes to reach the location.
func (l *Location) Secrets() []*Selector {
	var all []*Selector
	switch {
	case l.S3 != nil:
		all = []*Selector{l.S3.AccessKeySecret, l.S3.SecretKeySecret, l.S3.SessionTokenSecret, l.S3.CASecret}
		if e := l.S3.EncryptionOptions; e != nil && e.EnableEncryption {
			all = append(all, e.ServerSideCustomerKeySecret)
		}
	case l.GCS != nil:
		all = []*Selector{l.GCS.ServiceAccountKeySecret}
	case l.Azure != nil:
		all = []*Selector{l.Azure.AccountKeySecret}
	case l.OSS != nil:
		all = []*Selector{l.OSS.AccessKeySecret, l.OSS.SecretKeySecret}
	case l.HDFS != nil:
		all = []*Selector{l.HDFS.KrbCCacheSecret, l.HDFS.KrbKeytabSecret}
	case l.Artifactory != nil:
		all = []*Selector{l.Artifactory.UsernameSecret, l.Artifactory.PasswordSecret}
	case l.Git != nil:
		all = []*Selector{l.Git.UsernameSecret, l.Git.PasswordSecret, l.Git.SSHPrivateKeySecret}
	case l.HTTP != nil && l.HTTP.Auth != nil:
		a := l.HTTP.Auth
		all = []*Selector{
			a.BasicAuth.UsernameSecret, a.BasicAuth.PasswordSecret, a.ClientCert.ClientCertSecret, a.ClientCert.ClientKeySecret,
			a.OAuth2.ClientIDSecret, a.OAuth2.ClientSecretSecret, a.OAuth2.TokenURLSecret,
		}
	}
	return slices.DeleteFunc(all, func(s *Selector) bool { return !s.Set() })
}
