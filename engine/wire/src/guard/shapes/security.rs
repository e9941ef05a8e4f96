//! Logging in, and the administration of ACLs, users and quotas.

use super::{Api, ApiKey, Field, Kind, Shapes, messages};

apis! {
    SaslHandshake: SaslHandshakeRequest { mechanism: string } -> { error_code: i16, mechanisms: [string] }

    SaslAuthenticate: SaslAuthenticateRequest { auth_bytes: bytes } -> {
        error_code: i16, error_message: string, auth_bytes: bytes, session_lifetime_ms: i64 since 1,
    }

    DescribeAcls: DescribeAclsRequest {
        resource_type_filter: i8, resource_name_filter: string, pattern_type_filter: i8, principal_filter: string,
        host_filter: string, operation: i8, permission_type: i8,
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string,
        resources: [{
            resource_type: i8, resource_name: string, pattern_type: i8,
            acls: [{ principal: string, host: string, operation: i8, permission_type: i8 }],
        }],
    }

    CreateAcls: CreateAclsRequest {
        creations: [{
            resource_type: i8, resource_name: string, resource_pattern_type: i8, principal: string, host: string,
            operation: i8, permission_type: i8,
        }],
    } -> {
        throttle_time_ms: i32, results: [{ error_code: i16, error_message: string }],
    }

    DeleteAcls: DeleteAclsRequest {
        filters: [{
            resource_type_filter: i8, resource_name_filter: string, pattern_type_filter: i8, principal_filter: string,
            host_filter: string, operation: i8, permission_type: i8,
        }],
    } -> {
        throttle_time_ms: i32,
        filter_results: [{
            error_code: i16, error_message: string,
            matching_acls: [{
                error_code: i16, error_message: string, resource_type: i8, resource_name: string, pattern_type: i8,
                principal: string, host: string, operation: i8, permission_type: i8,
            }],
        }],
    }

    DescribeClientQuotas: DescribeClientQuotasRequest {
        components: [{ entity_type: string, match_type: i8, pattern: string }], strict: bool,
    } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string,
        entries: [{ entity: [{ entity_type: string, entity_name: string }], values: [{ key: string, value: f64 }] }],
    }

    AlterClientQuotas: AlterClientQuotasRequest {
        entries: [{
            entity: [{ entity_type: string, entity_name: string }], ops: [{ key: string, value: f64, remove: bool }],
        }],
        validate_only: bool,
    } -> {
        throttle_time_ms: i32,
        entries: [{ error_code: i16, error_message: string, entity: [{ entity_type: string, entity_name: string }] }],
    }

    DescribeUserScramCredentials: DescribeUserScramCredentialsRequest { users: [{ name: string }] } -> {
        throttle_time_ms: i32, error_code: i16, error_message: string,
        results: [{
            user: string, error_code: i16, error_message: string,
            credential_infos: [{ mechanism: i8, iterations: i32 }],
        }],
    }

    AlterUserScramCredentials: AlterUserScramCredentialsRequest {
        deletions: [{ name: string, mechanism: i8 }],
        upsertions: [{ name: string, mechanism: i8, iterations: i32, salt: bytes, salted_password: bytes }],
    } -> {
        throttle_time_ms: i32, results: [{ user: string, error_code: i16, error_message: string }],
    }
}
