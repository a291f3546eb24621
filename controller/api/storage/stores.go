package storage

// Selector names one key of a Secret or ConfigMap in the workflow's namespace.
type Selector struct {
	Name     string `json:"name,omitempty"`
	Key      string `json:"key"`
	Optional *bool  `json:"optional,omitempty"`
}

// Set reports whether the selector names anything. s may be nil.
func (s *Selector) Set() bool { return s != nil && s.Name != "" && s.Key != "" }

// Login is a user's name and password.
type Login struct {
	UsernameSecret *Selector `json:"usernameSecret,omitempty"`
	PasswordSecret *Selector `json:"passwordSecret,omitempty"`
}

// S3 is an object, or a folder of them, in a store that speaks Amazon's protocol.
type S3 struct {
	S3Bucket `json:",inline"`
	Key      string `json:"key,omitempty"`
}

// S3Bucket is a bucket, with the address and credentials to reach it.
type S3Bucket struct {
	Endpoint                 string          `json:"endpoint,omitempty"`
	Bucket                   string          `json:"bucket,omitempty"`
	Region                   string          `json:"region,omitempty"`
	Insecure                 *bool           `json:"insecure,omitempty"`
	AccessKeySecret          *Selector       `json:"accessKeySecret,omitempty"`
	SecretKeySecret          *Selector       `json:"secretKeySecret,omitempty"`
	SessionTokenSecret       *Selector       `json:"sessionTokenSecret,omitempty"`
	RoleARN                  string          `json:"roleARN,omitempty"`
	UseSDKCreds              bool            `json:"useSDKCreds,omitempty"`
	CreateBucketIfNotPresent *S3NewBucket    `json:"createBucketIfNotPresent,omitempty"`
	EncryptionOptions        *S3Encryption   `json:"encryptionOptions,omitempty"`
	CASecret                 *Selector       `json:"caSecret,omitempty"`
	AddressingStyle          AddressingStyle `json:"addressingStyle,omitempty"`
}

// AddressingStyle says where in a URL the bucket's name goes. By default the endpoint decides.
type AddressingStyle string

// The addressing styles.
const (
	InPath AddressingStyle = "path"
	InHost AddressingStyle = "virtual-hosted"
)

// S3NewBucket shapes a bucket that is made on first use.
type S3NewBucket struct {
	ObjectLocking bool `json:"objectLocking,omitempty"`
}

// S3Encryption has the store encrypt objects: with the customer's key, else a KMS key, else its own.
type S3Encryption struct {
	KMSKeyID                    string    `json:"kmsKeyId,omitempty"`
	KMSEncryptionContext        string    `json:"kmsEncryptionContext,omitempty"`
	EnableEncryption            bool      `json:"enableEncryption,omitempty"`
	ServerSideCustomerKeySecret *Selector `json:"serverSideCustomerKeySecret,omitempty"`
}

// GCS is an object, or a folder of them, in Google Cloud Storage.
type GCS struct {
	GCSBucket `json:",inline"`
	Key       string `json:"key"`
}

// GCSBucket is a bucket, with the address and credentials to reach it.
type GCSBucket struct {
	Bucket                  string    `json:"bucket,omitempty"`
	ServiceAccountKeySecret *Selector `json:"serviceAccountKeySecret,omitempty"`
}

// Azure is a blob, or a folder of them, in Azure Storage.
type Azure struct {
	AzureContainer `json:",inline"`
	Blob           string `json:"blob"`
}

// AzureContainer is a container, with the address and credentials to reach it.
type AzureContainer struct {
	Endpoint  string `json:"endpoint"`
	Container string `json:"container"`
	// AccountKeySecret holds the account's key, or a shared access signature.
	AccountKeySecret *Selector `json:"accountKeySecret,omitempty"`
	UseSDKCreds      bool      `json:"useSDKCreds,omitempty"`
}

// OSS is an object, or a folder of them, in Alibaba Cloud's store.
type OSS struct {
	OSSBucket `json:",inline"`
	Key       string `json:"key"`
}

// OSSBucket is a bucket, with the address and credentials to reach it.
type OSSBucket struct {
	Endpoint                 string        `json:"endpoint,omitempty"`
	Bucket                   string        `json:"bucket,omitempty"`
	AccessKeySecret          *Selector     `json:"accessKeySecret,omitempty"`
	SecretKeySecret          *Selector     `json:"secretKeySecret,omitempty"`
	CreateBucketIfNotPresent bool          `json:"createBucketIfNotPresent,omitempty"`
	SecurityToken            string        `json:"securityToken,omitempty"`
	LifecycleRule            *OSSLifecycle `json:"lifecycleRule,omitempty"`
	UseSDKCreds              bool          `json:"useSDKCreds,omitempty"`
}

// OSSLifecycle has the store age an output by itself.
type OSSLifecycle struct {
	MarkInfrequentAccessAfterDays int32 `json:"markInfrequentAccessAfterDays,omitempty"`
	MarkDeletionAfterDays         int32 `json:"markDeletionAfterDays,omitempty"`
}

// HDFS is a file or folder in Hadoop's file system.
type HDFS struct {
	HDFSCluster `json:",inline"`
	Path        string `json:"path"`
	// Force lets an output replace a file.
	Force bool `json:"force,omitempty"`
}

// HDFSCluster is a cluster, and how to log in to it: as HDFSUser, or through Kerberos.
type HDFSCluster struct {
	Addresses               []string  `json:"addresses,omitempty"`
	HDFSUser                string    `json:"hdfsUser,omitempty"`
	DataTransferProtection  string    `json:"dataTransferProtection,omitempty"`
	KrbCCacheSecret         *Selector `json:"krbCCacheSecret,omitempty"`
	KrbKeytabSecret         *Selector `json:"krbKeytabSecret,omitempty"`
	KrbUsername             string    `json:"krbUsername,omitempty"`
	KrbRealm                string    `json:"krbRealm,omitempty"`
	KrbConfigConfigMap      *Selector `json:"krbConfigConfigMap,omitempty"`
	KrbServicePrincipalName string    `json:"krbServicePrincipalName,omitempty"`
}

// Artifactory is a file in JFrog's store.
type Artifactory struct {
	URL   string `json:"url"`
	Login `json:",inline"`
}

// HTTP is a file that is fetched with GET and stored with PUT.
type HTTP struct {
	URL     string    `json:"url"`
	Headers []Header  `json:"headers,omitempty"`
	Auth    *HTTPAuth `json:"auth,omitempty"`
	// SaveStreamViaFile asks for an upload that can follow a redirect, as every one here can.
	SaveStreamViaFile bool `json:"saveStreamViaFile,omitempty"`
}

// Header is one header of a request.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// HTTPAuth is how a request proves who sends it.
type HTTPAuth struct {
	ClientCert ClientCert `json:"clientCert,omitzero"`
	OAuth2     OAuth2     `json:"oauth2,omitzero"`
	BasicAuth  Login      `json:"basicAuth,omitzero"`
}

// ClientCert is a certificate and its key, in PEM.
type ClientCert struct {
	ClientCertSecret *Selector `json:"clientCertSecret,omitempty"`
	ClientKeySecret  *Selector `json:"clientKeySecret,omitempty"`
}

// OAuth2 gets a token with a client's credentials.
type OAuth2 struct {
	ClientIDSecret     *Selector       `json:"clientIDSecret,omitempty"`
	ClientSecretSecret *Selector       `json:"clientSecretSecret,omitempty"`
	TokenURLSecret     *Selector       `json:"tokenURLSecret,omitempty"`
	Scopes             []string        `json:"scopes,omitempty"`
	EndpointParams     []EndpointParam `json:"endpointParams,omitempty"`
}

// EndpointParam goes into the request for a token.
type EndpointParam struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
}

// Plugin is a file or folder in a store that an artifact plugin reaches.
type Plugin struct {
	// Name is that of one of the controller's artifactDrivers.
	Name string `json:"name,omitempty"`
	// Configuration is for the plugin to read.
	Configuration string `json:"configuration,omitempty"`
	// ConnectionTimeoutSeconds, unless zero, takes the place of the driver's.
	ConnectionTimeoutSeconds int32  `json:"connectionTimeoutSeconds,omitempty"`
	Key                      string `json:"key"`
}

// Git is a clone of a repository. It can only be an input.
type Git struct {
	Repo                  string   `json:"repo"`
	Revision              string   `json:"revision,omitempty"`
	Depth                 *uint64  `json:"depth,omitempty"`
	Fetch                 []string `json:"fetch,omitempty"`
	Login                 `json:",inline"`
	SSHPrivateKeySecret   *Selector `json:"sshPrivateKeySecret,omitempty"`
	InsecureIgnoreHostKey bool      `json:"insecureIgnoreHostKey,omitempty"`
	DisableSubmodules     bool      `json:"disableSubmodules,omitempty"`
	SingleBranch          bool      `json:"singleBranch,omitempty"`
	Branch                string    `json:"branch,omitempty"`
	InsecureSkipTLS       bool      `json:"insecureSkipTLS,omitempty"`
}

// Raw is a file whose content stands in the spec. It can only be an input.
type Raw struct {
	Data string `json:"data"`
}
