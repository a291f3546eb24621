package driver

import (
	"cmp"
	"fmt"
	"os"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"oarlock.dev/oarlock/controller/api/storage"
)

// s3Credentials takes the Secrets if there are any, and otherwise what AWS's own tools would find:
// variables, the credentials file, a web identity, a container's or the instance's role. With none, it is anonymous.
func (e *Env) s3Credentials(b *storage.S3Bucket, read *secrets) *credentials.Credentials {
	id, secret := read.word(b.AccessKeySecret), read.word(b.SecretKeySecret)
	if id != "" && secret != "" || !e.Ambient {
		return credentials.NewStaticV4(id, secret, read.word(b.SessionTokenSecret))
	}
	own := credentials.NewChainCredentials([]credentials.Provider{
		&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{Region: b.Region},
	})
	if b.RoleARN == "" {
		return own
	}
	region := cmp.Or(b.Region, os.Getenv("AWS_REGION"), "us-east-1")
	return credentials.New(&role{own: own, STSAssumeRole: credentials.STSAssumeRole{
		STSEndpoint: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_STS"), "https://sts."+region+".amazonaws.com"),
		Options:     credentials.STSAssumeRoleOptions{RoleARN: b.RoleARN, RoleSessionName: "oarlock", Location: region},
	}})
}

// role is assumed with credentials that themselves expire.
type role struct {
	credentials.STSAssumeRole
	own *credentials.Credentials
}

func (r *role) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := r.own.GetWithContext(cc)
	if err == nil {
		r.Options.AccessKey, r.Options.SecretKey, r.Options.SessionToken = value.AccessKeyID, value.SecretAccessKey, value.SessionToken
		value, err = r.STSAssumeRole.RetrieveWithCredContext(cc)
	}
	if err != nil {
		return value, fmt.Errorf("assuming role %s: %w", r.Options.RoleARN, err)
	}
	return value, nil
}
