"""Study files, validated into frozen settings."""
