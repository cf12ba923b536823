"""Carries out a plan: joins the cluster, trains each job, and records its runs."""
