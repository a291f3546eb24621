// Package doctor checks a cluster for an install of Oarlock, and for a move from Argo. It changes nothing: apart from
// reads, it makes only dry runs and access reviews.
//
// [Prepare] finds Argo's controller, and works out the chart's values for an equal Oarlock. [Plan.Check] then renders
// the chart with those values, and asks whether the cluster could run the result. Whatever concerns workflows and
// their pods, it leaves to package preview.
package doctor
